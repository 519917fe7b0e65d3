#include "fence/progress.h"

#include "base/clock.h"
#include "fence/poll.h"

#include <sched.h>

/* A program that is over sooner would not gain from the call. */
#define DRAIN_DELAY (5 * MILLISECOND)
/* The owner issues nothing while the streams drain, so tries that fail soon become rare. */
#define DRAIN_TIME (2 * MILLISECOND)
#define FIRST_BACKOFF (15 * MILLISECOND)
#define BACKOFF_GROWTH 4
#define LONGEST_BACKOFF SECOND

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

/* It asks the driver, since a fence behind a stuck kernel could come to block a hardware queue. */
static bool has_finished(struct timeline *timeline)
{
    cx_poll_now(timeline);
    if (cx_timeline_is_idle(timeline))
        return true;
    /* After its last fence, a wrapped handle may be gone. */
    if (timeline->wrapped && timeline->fenced == timeline->position)
        return timeline->seen == timeline->position;
    return cx_timeline_check_handle(timeline) == CUEXEC_OK &&
           DEVICE(timeline->runtime, stream_query, timeline->native);
}

static bool wait_for_all(struct timelines *all)
{
    uint64_t deadline = clock_after(DRAIN_TIME);
    for (struct node *node = all->open.first; node; node = node->next) {
        struct timeline *timeline = CONTAINER_OF(node, struct timeline, node);
        while (!has_finished(timeline)) {
            if (clock_now() > deadline)
                return false;
            /* Each query could spoil a capture that is just beginning on a shared handle. */
            do
                sched_yield();
            while (timeline->shared && clock_now() <= deadline);
        }
    }
    return true;
}

static void try_drain(struct timer *timer)
{
    struct drain *drain = CONTAINER_OF(timer, struct drain, timer);
    if (!cx_runtime_is_usable(drain->all->runtime))
        return;
    if (!wait_for_all(drain->all)) {
        drain->backoff =
            LESSER(GREATER(BACKOFF_GROWTH * drain->backoff, FIRST_BACKOFF), LONGEST_BACKOFF);
        drain->next_try = clock_after(drain->backoff);
        return;
    }
    drain->backoff = 0;
    /* The call may wait for a kernel outside the runtime, and that for one of our syncs. */
    cx_poll_hand_over_all(drain->all);
    drain->drained(drain);
}

void cx_drain_ask(struct drain *drain, struct timelines *all, void (*drained)(struct drain *))
{
    if (timer_is_running(&drain->timer) || clock_now() < drain->next_try)
        return;
    drain->all = all;
    drain->drained = drained;
    cx_timer_start(all->runtime, &drain->timer, DRAIN_DELAY, try_drain);
}
