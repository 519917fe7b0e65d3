#include "fence/driver_sync.h"

#include "base/clock.h"

#define PERIOD (10 * MILLISECOND)

/* Others may enqueue on a shared handle at any time, and the owner would then wait for that. */
static bool needs_own_sync(const struct timeline *timeline)
{
    return timeline->sync.had_closure && !timeline->shared;
}

void cx_driver_sync_if_overdue(struct timeline *timeline)
{
    if (timeline->sync.overdue && needs_own_sync(timeline) &&
        atomic_load(timeline->word.host) >= timeline->position &&
        !cx_runtime_has_failed(timeline->runtime) &&
        DEVICE(timeline->runtime, stream_sync, timeline->native))
        timeline->sync.had_closure = timeline->sync.overdue = false;
}

static void unlist(struct timeline *timeline)
{
    if (timeline->sync.listed)
        list_remove(&timeline->all->unsynced, &timeline->sync.node);
    timeline->sync.listed = false;
}

static void sync_due(struct timer *timer)
{
    struct timelines *all = CONTAINER_OF(timer, struct timelines, sync_timer);
    cx_runtime_probe(all->runtime);
    if (runtime_fault(all->runtime))
        return;
    for (struct node *node = all->unsynced.first; node;) {
        struct timeline *timeline = CONTAINER_OF(node, struct timeline, sync.node);
        node = node->next;
        bool passed = timeline_has_passed_fences(timeline);
        /* One that is never idle now is synchronized when it is, just before its next work. */
        timeline->sync.overdue = true;
        cx_driver_sync_if_overdue(timeline);
        if (passed && !(needs_own_sync(timeline) && timeline->fenced == timeline->position))
            unlist(timeline);
    }
    (void)DEVICE(all->runtime, stream_sync, NULL);
    if (all->unsynced.first)
        cx_timer_start(all->runtime, timer, PERIOD, sync_due);
}

void cx_driver_sync_soon(struct timeline *timeline)
{
    struct timelines *all = timeline->all;
    if (timeline->sync.listed)
        return;
    timeline->sync.listed = true;
    list_append(&all->unsynced, &timeline->sync.node);
    if (!timer_is_running(&all->sync_timer))
        cx_timer_start(all->runtime, &all->sync_timer, PERIOD, sync_due);
}

void cx_driver_sync_last(struct timeline *timeline)
{
    timeline->sync.overdue = true;
    cx_driver_sync_if_overdue(timeline);
    unlist(timeline);
}
