#include "fence/progress.h"

#include "base/clock.h"

#include <sched.h>

bool cx_timelines_are_idle(struct timelines *all)
{
    for (struct node *node = all->open.first; node && all->in_flight; node = node->next) {
        struct timeline *timeline = CONTAINER_OF(node, struct timeline, node);
        cx_timeline_refresh(timeline);
        /* On a shared handle even a fence may be waiting for a kernel. */
        uint64_t needed = timeline->shared ? timeline->position : timeline->worked;
        if (timeline->seen < LESSER(needed, timeline->position))
            return false;
    }
    return true;
}

bool cx_timelines_have_moved(struct timelines *all)
{
    bool moved = true;
    for (struct node *node = all->open.first; node; node = node->next) {
        struct timeline *timeline = CONTAINER_OF(node, struct timeline, node);
        cx_timeline_refresh(timeline);
        if (timeline->seen < timeline->checkpoint)
            moved = false;
        else
            timeline->checkpoint = timeline->position;
        if (timeline->fenced < timeline->checkpoint && !timeline->capturing)
            (void)cx_timeline_fence(timeline, OWN_WORK);
    }
    return moved;
}

/* It asks the driver, since a fence behind a stuck kernel could come to block a hardware queue. */
static bool has_finished(struct timeline *timeline)
{
    return cx_timeline_is_idle(timeline) ||
           (cx_timeline_check_handle(timeline) == CUEXEC_OK &&
            DEVICE(timeline->runtime, stream_sync, timeline->native));
}

bool cx_timelines_drain(struct timelines *all, uint64_t ns)
{
    uint64_t deadline = clock_after(ns);
    for (struct node *node = all->open.first; node; node = node->next) {
        struct timeline *timeline = CONTAINER_OF(node, struct timeline, node);
        if (timeline->wrapped)
            return false;
        while (!has_finished(timeline)) {
            if (clock_now() > deadline)
                return false;
            sched_yield();
        }
    }
    return true;
}
