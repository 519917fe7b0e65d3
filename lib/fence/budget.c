#include "fence/budget.h"

/* A queue of the driver's takes 1021 entries, and streams share 8 queues in a way that cannot be
 * asked. So all streams together stay well under what one queue takes. */
#define NEARLY_FULL 896
#define SHARED_ENTRIES 640
#define STREAM_ENTRIES 256
/* A stream above the default priority may have this many even when a flood has taken all that. */
#define URGENT_ENTRIES 128
/* Streams that are stuck must not stop the others. So beyond that each may have a few entries, and
 * more once it has shown that it moves. */
#define ASSURED_ENTRIES 4
#define LIVE_ENTRIES 32

static uint64_t used(const struct timeline *timeline)
{
    return timeline->position - timeline->seen;
}

/* Reclaims the shares of all timelines, idle ones too. Its cost is spread over the entries issued.
 */
static void sweep(const struct timeline *asker)
{
    struct timelines *all = asker->all;
    if (all->since_sweep < all->open_count)
        return;
    for (struct node *node = all->open.first; node; node = node->next) {
        struct timeline *timeline = CONTAINER_OF(node, struct timeline, node);
        if (timeline->seen == timeline->position)
            continue;
        if (timeline != asker && !timeline->capturing)
            (void)cx_timeline_fence(timeline, OWN_WORK);
        cx_timeline_refresh(timeline);
    }
    all->since_sweep = 0;
}

static bool all_stay_within(const struct timeline *timeline, uint64_t limit)
{
    if (timeline->all->in_flight > limit)
        sweep(timeline);
    return timeline->all->in_flight <= limit;
}

bool cx_budget_can_spare(struct timeline *timeline, uint64_t entries)
{
    if (all_stay_within(timeline, SHARED_ENTRIES - entries))
        return true;
    cx_timeline_refresh(timeline);
    return timeline->live || !used(timeline);
}

bool cx_budget_is_spent(struct timeline *timeline)
{
    return !all_stay_within(timeline, NEARLY_FULL);
}

bool cx_budget_is_overdrawn(struct timeline *timeline)
{
    if (used(timeline) >= NEARLY_FULL)
        cx_timeline_refresh(timeline);
    return used(timeline) >= NEARLY_FULL;
}

static bool fits(const struct timeline *timeline)
{
    if (timeline->runtime->options.flags & CUEXEC_RUNTIME_SYNC_EACH)
        return !used(timeline);
    return used(timeline) < (timeline->live ? LIVE_ENTRIES : ASSURED_ENTRIES) ||
           (timeline->urgency && used(timeline) < URGENT_ENTRIES &&
            timeline->all->in_flight < NEARLY_FULL) ||
           (used(timeline) < STREAM_ENTRIES && timeline->all->in_flight < SHARED_ENTRIES);
}

bool cx_budget_has_room(struct timeline *timeline)
{
    if (fits(timeline) || timeline->closed || runtime_fault(timeline->runtime))
        return true;
    cx_timeline_refresh(timeline);
    return fits(timeline) || (all_stay_within(timeline, SHARED_ENTRIES - 1) && fits(timeline));
}

/* Going on when half has finished keeps the device busy meanwhile. */
bool cx_budget_watch(struct timeline *timeline, struct fence_callback *callback,
                     bool (*reached)(struct fence_callback *, const struct error *fault))
{
    uint64_t half = timeline->position - used(timeline) / 2;
    if (timeline->fenced < half && !cx_timeline_require_fence(timeline, OWN_WORK))
        return false;
    *callback = (struct fence_callback){.list = &timeline->callbacks, half, reached};
    cx_watcher_add(&timeline->all->watcher, callback, true);
    return true;
}
