#include "fence/timeline.h"

#include "base/clock.h"
#include "device/trace.h"
#include "fence/driver_sync.h"
#include "fence/poll.h"

#include <sched.h>

/* Only a fence gives room back, so this many entries are followed by one. */
#define ENTRIES_PER_FENCE 64

/* How long somebody else's capture may keep a fence out of a shared handle. */
#define CAPTURE_TIMEOUT (10 * SECOND)

cuexec_status cx_timelines_start(struct timelines *all, cuexec_runtime *runtime)
{
    all->runtime = runtime;
    return cx_watcher_start(&all->watcher, runtime);
}

void cx_timelines_stop(struct timelines *all)
{
    ASSERT(!all->open.first);
    cx_watcher_stop(&all->watcher);
    cx_words_unmap(&all->words, all->runtime);
}

void cx_timelines_describe(const struct timelines *all)
{
    const char *lead = "; in flight:";
    for (struct node *node = all->open.first; node; node = node->next) {
        const struct timeline *timeline = CONTAINER_OF(node, struct timeline, node);
        uint64_t written = atomic_load(timeline->word.host);
        if (written == timeline->position)
            continue;
        cx_append_last("%s stream \"%s\"", lead, timeline->name);
        lead = ";";
        const char *joint = " with ";
        for (size_t i = 0; i < RECENT_KERNELS; i++) {
            if (timeline->recent[i].position > written) {
                cx_append_last("%s%s", joint, timeline->recent[i].kernel->name);
                joint = ", ";
            }
        }
    }
}

cuexec_status cx_timeline_open(struct timeline *timeline, struct timelines *all, const char *name,
                               int priority, bool shares_waking, void *const *foreign)
{
    cuexec_runtime *runtime = all->runtime;
    struct fence_word word;
    void *native = NULL;
    cuexec_status status = cx_words_take(&all->words, runtime, &word);
    if (status != CUEXEC_OK)
        return status;
    status = foreign ? DEVICE(runtime, stream_wrap, *foreign, &native)
                     : DEVICE(runtime, stream_new, priority, &native);
    if (status != CUEXEC_OK) {
        cx_words_give(&all->words, word);
        return status;
    }
    if (cx_tracing && !foreign && runtime->options.device != CUEXEC_DEVICE_HOST)
        cx_trace_name_stream(native, name);

    uint64_t start = atomic_load(word.host);
    unsigned urgency =
        foreign || priority > 0 ? 0 : (unsigned)-GREATER(priority, 1 - PRIORITY_LEVELS);
    *timeline = (struct timeline){
        .runtime = runtime,
        .all = all,
        .native = native,
        .wrapped = foreign != NULL,
        .urgency = urgency,
        .name = name,
        .word = word,
        .shared = foreign != NULL,
        .position = start,
        .fenced = start,
        .seen = start,
        .callbacks = {word.host, urgency > 0, shares_waking},
    };
    list_append(&all->open, &timeline->node);
    all->open_count++;
    all->wrapped_count += timeline->wrapped;
    for (unsigned level = 0; level < urgency; level++)
        all->outranking[level]++;
    return CUEXEC_OK;
}

void cx_timeline_close(struct timeline *timeline)
{
    struct timelines *all = timeline->all;
    ASSERT(!timeline->closed && !timeline->capturing);
    cx_poll_stop(timeline);
    cx_driver_sync_last(timeline);
    DEVICE(timeline->runtime, stream_free, timeline->native, timeline->wrapped);
    cx_timeline_refresh(timeline);
    cx_words_give(&all->words, timeline->word);
    list_remove(&all->open, &timeline->node);
    all->open_count--;
    all->wrapped_count -= timeline->wrapped;
    for (unsigned level = 0; level < timeline->urgency; level++)
        all->outranking[level]--;
    timeline->closed = true;
}

void cx_timeline_share(struct timeline *timeline)
{
    atomic_store(&timeline->shared, true);
}

void cx_timeline_count(struct timeline *timeline, uint64_t entries)
{
    ASSERT_OWNER(timeline->runtime);
    if (timeline->capturing)
        return;
    timeline->position += entries;
    timeline->all->in_flight += entries;
    timeline->all->since_sweep += entries;
}

void cx_timeline_moved_on(struct timeline *timeline)
{
    timeline->live = true;
}

void cx_timeline_note(struct timeline *timeline, const struct device_kernel *kernel)
{
    struct recent_kernel *slot = &timeline->recent[0];
    for (size_t i = 1; i < RECENT_KERNELS && slot->kernel != kernel; i++)
        if (timeline->recent[i].kernel == kernel || timeline->recent[i].position < slot->position)
            slot = &timeline->recent[i];
    *slot = (struct recent_kernel){kernel, timeline->position};
}

void cx_timelines_forget(struct timelines *all, const struct device_kernel *kernel)
{
    for (struct node *node = all->open.first; node; node = node->next) {
        struct recent_kernel *recent = CONTAINER_OF(node, struct timeline, node)->recent;
        for (size_t i = 0; i < RECENT_KERNELS; i++)
            if (recent[i].kernel == kernel)
                recent[i] = (struct recent_kernel){NULL, 0};
    }
}

void cx_timeline_refresh(struct timeline *timeline)
{
    ASSERT(!timeline->closed);
    uint64_t written = atomic_load_explicit(timeline->word.host, memory_order_acquire);
    timeline->all->in_flight -= written - timeline->seen;
    timeline->seen = written;
}

bool cx_timeline_is_idle(struct timeline *timeline)
{
    if (timeline->closed)
        return true;
    if (timeline->seen != timeline->position)
        cx_timeline_refresh(timeline);
    return timeline->seen == timeline->position && !timeline->shared;
}

void cx_timeline_give_up(struct timeline *timeline)
{
    cx_runtime_probe(timeline->runtime);
    (void)cx_refuse(CUEXEC_E_NOT_SYNCED, "cannot keep stream \"%s\" in order: %s", timeline->name,
                    cuexec_last_message());
    if (!runtime_fault(timeline->runtime))
        cx_runtime_fail(timeline->runtime);
}

static void wait_for_lead(struct timeline *timeline)
{
    cuexec_runtime *runtime = timeline->runtime;
    if (DEVICE(runtime, event_wait, timeline->native, timeline->lead.event) == CUEXEC_OK) {
        cx_timeline_count(timeline, 1);
        return;
    }
    /* The caller will enqueue all the same, and that work is known to be short. */
    cuexec_status status;
    while ((status = DEVICE(runtime, event_query, timeline->lead.event, false)) == CUEXEC_PENDING)
        sched_yield();
    if (status != CUEXEC_OK)
        cx_timeline_give_up(timeline);
}

void *cx_timeline_handle(struct timeline *timeline)
{
    struct lead *lead = &timeline->lead;
    if (lead->word && atomic_load(lead->word) < lead->value &&
        cx_runtime_is_usable(timeline->runtime)) {
        /* A wait would spoil somebody else's capture, and nothing can be enqueued now anyway. */
        if (cx_timeline_check_handle(timeline) != CUEXEC_OK)
            return timeline->native;
        wait_for_lead(timeline);
    }
    lead->word = NULL;
    return timeline->native;
}

static void note_fence(struct timeline *timeline)
{
    timeline->fenced = timeline->position;
    cx_driver_sync_soon(timeline);
}

/* With no event, the device writes it. */
static cuexec_status issue_fence(struct timeline *timeline, void *event)
{
    void *native = cx_timeline_handle(timeline);
    cuexec_status status =
        DEVICE(timeline->runtime, fence, native, timeline->word, timeline->position + 1, event);
    if (status != CUEXEC_OK)
        return status;
    cx_timeline_count(timeline, 1);
    note_fence(timeline);
    if (event)
        cx_poll_start(timeline);
    return CUEXEC_OK;
}

cuexec_status cx_timeline_fence_by_write(struct timeline *timeline)
{
    return issue_fence(timeline, NULL);
}

void cx_timeline_follow(struct timeline *timeline, struct lead lead)
{
    cx_timeline_count(timeline, 1);
    timeline->fenced = timeline->worked = timeline->position;
    timeline->lead = lead;
}

void *cx_timeline_enqueue(struct timeline *timeline)
{
    if (timeline->capturing)
        return timeline->native;
    cx_timeline_handle(timeline);
    cx_poll_hand_over(timeline);
    cx_driver_sync_if_overdue(timeline);
    if (timeline->position - timeline->fenced >= ENTRIES_PER_FENCE)
        (void)issue_fence(timeline, NULL);
    timeline->worked = timeline->position + 1;
    return timeline->native;
}

void *cx_timeline_lend(struct timeline *timeline)
{
    void *native = cx_timeline_enqueue(timeline);
    timeline->can_chain = false;
    timeline->sync.had_closure = true;
    return native;
}

bool cx_timeline_can_chain(struct timeline *timeline)
{
    if (!timeline->can_chain || timeline->shared)
        timeline->can_chain = DEVICE(timeline->runtime, stream_can_chain, timeline->native);
    return timeline->can_chain;
}

bool cx_timeline_takes_fence_kernel(struct timeline *timeline)
{
    struct timelines *all = timeline->all;
    /* The device's own write is seen a microsecond sooner, and one stream blocks no other. */
    if (all->open_count == 1 || timeline->shared || !all->runtime->device->builtins[BUILTIN_FENCE])
        return false;
    /* Of one timeline's fence kernels, only the first can be resident. */
    if (timeline->fence_kernel && timeline->fence_kernel->word == timeline->word.host)
        return true;
    /* The oldest is the likeliest to have ended. */
    struct fence_kernel *oldest = &all->fence_kernels[all->next_fence_kernel++ % MAX_FENCE_KERNELS];
    if (oldest->word && atomic_load(oldest->word) < oldest->value)
        return false;
    *oldest = (struct fence_kernel){timeline->word.host, 0};
    timeline->fence_kernel = oldest;
    return true;
}

void cx_timeline_fenced_by_kernel(struct timeline *timeline)
{
    note_fence(timeline);
    timeline->fence_kernel->value = timeline->fenced;
}

/* Sets `*captured` if somebody else's capture was in the way. */
static cuexec_status try_fence(struct timeline *timeline, enum coverage coverage, bool *captured)
{
    cuexec_runtime *runtime = timeline->runtime;
    if (cx_runtime_has_failed(runtime))
        return cx_error_report(&runtime->fault);
    timeline->live &= coverage == OWN_WORK;
    if (timeline->closed ||
        (timeline->fenced == timeline->position && !(coverage == ALL_WORK && timeline->shared)))
        return CUEXEC_OK;

    ASSERT(!timeline->capturing);
    cuexec_status status = cx_timeline_check_handle(timeline);
    *captured = status != CUEXEC_OK;
    if (status == CUEXEC_OK && issue_fence(timeline, cx_poll_event(timeline)) == CUEXEC_OK)
        return CUEXEC_OK;
    cx_runtime_probe(runtime);
    if (runtime_fault(runtime))
        return cx_error_report(&runtime->fault);
    return cx_refuse(CUEXEC_E_NOT_SYNCED, "cannot learn when stream \"%s\" is done: %s",
                     timeline->name, cuexec_last_message());
}

cuexec_status cx_timeline_fence(struct timeline *timeline, enum coverage coverage)
{
    bool captured;
    return try_fence(timeline, coverage, &captured);
}

bool cx_timeline_require_fence(struct timeline *timeline, enum coverage coverage)
{
    bool captured = false;
    for (int attempt = 0; attempt < 2; attempt++) {
        if (try_fence(timeline, coverage, &captured) == CUEXEC_OK ||
            runtime_fault(timeline->runtime)) {
            timeline_end_stall(timeline);
            return true;
        }
    }
    if (!timeline->stalled_since)
        timeline->stalled_since = clock_now();
    if (captured && clock_now() - timeline->stalled_since < CAPTURE_TIMEOUT)
        return false;
    cx_runtime_fail(timeline->runtime);
    return true;
}

void cx_timeline_watch(struct timeline *timeline, struct fence_callback *callback,
                       bool (*reached)(struct fence_callback *, const struct error *fault),
                       bool awaited)
{
    ASSERT_OWNER(timeline->runtime);
    ASSERT(!timeline->closed);
    /* After a fault the last fence may not cover the last work. */
    uint64_t value = runtime_fault(timeline->runtime) ? UINT64_MAX : timeline->fenced;
    *callback = (struct fence_callback){.list = &timeline->callbacks, value, reached};
    cx_watcher_add(&timeline->all->watcher, callback, awaited);
}

static cuexec_status refuse_capture(struct timeline *timeline, bool end)
{
    cuexec_status status = DEVICE(timeline->runtime, stream_check, timeline->native, end);
    if (status == CUEXEC_PENDING)
        return cx_refuse(CUEXEC_E_INVALID, "a capture must begin and end within one closure");
    return status;
}

cuexec_status cx_timeline_check_handle(struct timeline *timeline)
{
    return timeline->shared ? refuse_capture(timeline, false) : CUEXEC_OK;
}

cuexec_status cx_timeline_take_back(struct timeline *timeline)
{
    return timeline->capturing ? CUEXEC_OK : refuse_capture(timeline, true);
}

cuexec_status cx_timeline_begin_capture(struct timeline *timeline)
{
    ASSERT(!timeline->capturing);
    cuexec_status status = DEVICE(timeline->runtime, capture_begin, cx_timeline_enqueue(timeline));
    timeline->capturing = status == CUEXEC_OK;
    return status;
}

cuexec_status cx_timeline_end_capture(struct timeline *timeline, struct device_graph **graph)
{
    ASSERT(timeline->capturing);
    timeline->capturing = false;
    cuexec_status status = DEVICE(timeline->runtime, capture_end, timeline->native, graph);
    return status == CUEXEC_OK ? CUEXEC_OK : cx_explain("ending a capture");
}
