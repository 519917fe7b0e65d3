#include "fence/poll.h"

#include "base/clock.h"

/* A few times what one query costs, so that polling many leaves the owner most of its time. */
#define GAP_PER_EVENT 500
/* Up to here its waiter is probably spinning, and needs no watcher. */
#define SHORT_WAIT (100 * MICROSECOND)

/* Then kernels' output must be out before their sync is ready. */
static bool syncs_each(const struct timeline *timeline)
{
    return timeline->runtime->options.flags & CUEXEC_RUNTIME_SYNC_EACH;
}

void cx_poll_stop(struct timeline *timeline)
{
    struct polled_fence *polled = &timeline->polled;
    if (!polled->value)
        return;
    if (!polled->handed_over)
        list_remove(&timeline->all->unwritten, &polled->node);
    cx_timer_stop(timeline->runtime, &polled->timer);
    timeline->all->polled_count--;
    polled->value = 0;
}

/* Ends the polling if the event has passed. */
static cuexec_status poll_once(struct timeline *timeline)
{
    struct polled_fence *polled = &timeline->polled;
    /* A shared handle is never known to be idle, so this is its one chance of a synchronization. */
    bool syncs = timeline->shared || syncs_each(timeline);
    cuexec_status status = DEVICE(timeline->runtime, event_query, polled->event, syncs);
    if (status != CUEXEC_OK)
        return status;
    word_raise(timeline->word.host, polled->value);
    if (clock_now() - polled->since > SHORT_WAIT)
        cx_watcher_wake(&timeline->all->watcher);
    cx_poll_stop(timeline);
    return CUEXEC_OK;
}

void cx_poll_now(struct timeline *timeline)
{
    if (timeline->polled.value)
        (void)poll_once(timeline);
}

/* Returns whether the device will write at least that fence's value. */
static bool have_device_write(struct timeline *timeline)
{
    cuexec_runtime *runtime = timeline->runtime;
    struct polled_fence *polled = &timeline->polled;
    /* A later fence is a write already. */
    if (polled->written || timeline->fenced > polled->value)
        return true;
    /* Behind others' work the write can come long after the event. So it is a fence of its own,
     * which the word is not given back without. */
    bool shared = timeline->shared;
    uint64_t value = shared ? timeline->position + 1 : polled->value;
    polled->written =
        (!shared || DEVICE(runtime, stream_check, timeline->native, false) == CUEXEC_OK) &&
        DEVICE(runtime, fence, timeline->native, timeline->word, value, NULL) == CUEXEC_OK;
    if (polled->written && shared)
        timeline_count_late_write(timeline);
    return polled->written;
}

static void poll_due(struct timer *timer);

static void poll_later(struct timeline *timeline, uint64_t waited)
{
    uint64_t gap = GREATER(nap_after(waited), timeline->all->polled_count * GAP_PER_EVENT);
    cx_timer_start(timeline->runtime, &timeline->polled.timer, gap, poll_due);
}

static void poll_due(struct timer *timer)
{
    struct timeline *timeline = CONTAINER_OF(timer, struct timeline, polled.timer);
    cuexec_runtime *runtime = timeline->runtime;
    cuexec_status status = cx_runtime_is_usable(runtime) ? poll_once(timeline) : CUEXEC_OK;
    if (status == CUEXEC_PENDING) {
        poll_later(timeline, clock_now() - timeline->polled.since);
        return;
    }
    if (status != CUEXEC_OK)
        cx_runtime_probe(runtime);
    if (status != CUEXEC_OK && !runtime_fault(runtime) && !have_device_write(timeline)) {
        (void)cx_refuse(CUEXEC_E_NOT_SYNCED, "cannot learn when stream \"%s\" is done: %s",
                        timeline->name, cuexec_last_message());
        cx_runtime_fail(runtime);
    }
    cx_poll_stop(timeline);
}

void *cx_poll_event(struct timeline *timeline)
{
    struct polled_fence *polled = &timeline->polled;
    if (timeline->all->open_count == 1 && !timeline->shared && !syncs_each(timeline) &&
        !polled->value)
        return NULL;
    /* The event may move on to the new fence only if no work can lie between the two. */
    if (polled->value && (polled->handed_over || timeline->shared) &&
        poll_once(timeline) != CUEXEC_OK)
        return NULL;
    return polled->event = cx_word_event(timeline->runtime, timeline->word, EVENT_POLLED);
}

void cx_poll_start(struct timeline *timeline)
{
    struct polled_fence *polled = &timeline->polled;
    cx_poll_stop(timeline);
    polled->value = timeline->fenced;
    polled->since = clock_now();
    polled->handed_over = polled->written = false;
    list_append(&timeline->all->unwritten, &polled->node);
    timeline->all->polled_count++;
    poll_later(timeline, 0);
}

void cx_poll_hand_over(struct timeline *timeline)
{
    struct polled_fence *polled = &timeline->polled;
    if (!polled->value || polled->handed_over || cx_runtime_has_failed(timeline->runtime) ||
        poll_once(timeline) == CUEXEC_OK)
        return;
    list_remove(&timeline->all->unwritten, &polled->node);
    polled->handed_over = true;
    /* On a shared handle the write may come behind others' work, so the polling goes on. */
    if (!syncs_each(timeline) && have_device_write(timeline) && !timeline->shared)
        cx_poll_stop(timeline);
}

void cx_poll_hand_over_all(struct timelines *all)
{
    while (all->unwritten.first && cx_runtime_is_usable(all->runtime))
        cx_poll_hand_over(CONTAINER_OF(all->unwritten.first, struct timeline, polled.node));
}
