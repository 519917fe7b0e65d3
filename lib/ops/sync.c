/* Synchronize-futures and flushes. */
#include "ops/sync.h"

#include "fence/poll.h"

static struct sync *sync_of(cuexec_future *future)
{
    return CONTAINER_OF(future, struct sync, armed.future);
}

void cx_sync_awaited(cuexec_future *future)
{
    cx_watcher_wake(&sync_of(future)->stream->timeline.all->watcher);
}

void cx_sync_imminent(cuexec_future *future, uint64_t by)
{
    if (cx_future_phase(future) == PHASE_ARMED)
        cx_runtime_expect(sync_of(future)->stream->runtime, by);
}

bool cx_sync_needs(cuexec_future *future)
{
    /* Once it is armed, it is ahead of whatever holds the stream. */
    return scope_includes(sync_of(future)->stream) && cx_future_phase(future) < PHASE_RUNNING;
}

void cx_sync_clear(cuexec_future *future)
{
    cx_stream_release(sync_of(future)->stream);
}

void *cx_sync_new(const struct future_class *class, size_t size, cuexec_stream *stream, bool lazy)
{
    struct sync *sync = cx_future_new(class, size, lazy);
    if (sync) {
        sync->stream = cx_stream_retain(stream);
        stream_set_waiting(stream, &sync->armed.future);
    }
    return sync;
}

cuexec_status cx_sync_submit(const char *call, struct sync *sync, const struct op_kind *kind)
{
    cuexec_status status = cx_stream_submit(call, sync->stream, kind, &sync->op);
    if (status != CUEXEC_OK)
        cx_future_refuse(&sync->armed.future);
    return status;
}

static bool sync_reached(struct fence_callback *callback, const struct error *fault)
{
    return cx_future_conclude(&CONTAINER_OF(callback, struct sync, callback)->armed.future, fault);
}

void cx_sync_arm(struct sync *sync, struct error outcome)
{
    cuexec_stream *stream = sync->stream;
    const struct error *fault = runtime_fault(stream->runtime);
    if (fault) {
        cx_error_clear(&outcome);
        outcome = cx_error_copy(fault);
    }
    if (fault || stream->timeline.closed) {
        cx_future_finish(&sync->armed.future, outcome);
        return;
    }
    struct timeline *timeline = &stream->timeline;
    bool awaited = cx_future_arm(&sync->armed, outcome, timeline->word.host, timeline->fenced);
    cx_timeline_watch(timeline, &sync->callback, sync_reached, awaited);
}

void cx_sync_fence_and_arm(struct sync *sync, struct error outcome)
{
    if (cx_timeline_fence(&sync->stream->timeline, ALL_WORK) == CUEXEC_OK) {
        cx_sync_arm(sync, outcome);
        return;
    }
    cx_future_refuse(&sync->armed.future);
    cx_error_clear(&outcome);
}

enum op_result cx_sync_issue(cuexec_stream *stream, struct op *op)
{
    (void)op;
    /* On a shared handle each sync costs a fence, so it needs room. Elsewhere, syncs with no work
     * between them share one. */
    return !stream->timeline.shared || cx_stream_has_room(stream) ? OP_DONE : OP_WAIT_ROOM;
}

static void complete_sync(cuexec_stream *stream, struct op *op)
{
    cx_sync_fence_and_arm(sync_of_op(op), cx_stream_outcome(stream));
}

static enum op_result issue_flush(cuexec_stream *stream, struct op *op)
{
    (void)op;
    /* The handle's owner may now destroy it, so this is the last chance for a fence. */
    bool done = !stream->timeline.wrapped || cx_timeline_require_fence(&stream->timeline, OWN_WORK);
    return done ? OP_DONE : OP_WAIT_HANDLE;
}

static void complete_flush(cuexec_stream *stream, struct op *op)
{
    /* The program may take the handle next, and rely on its order. */
    cx_timeline_handle(&stream->timeline);
    /* From now on a wrapped handle may be gone, and a write would come too late. */
    if (stream->timeline.wrapped)
        cx_poll_hand_over(&stream->timeline);
    cx_future_finish(&sync_of_op(op)->armed.future, cx_stream_outcome(stream));
}

static void submit(const char *call, struct sync *sync, const struct op_kind *kind)
{
    /* After a fault it fails at once, unless the host may still be using the stream's memory. */
    if (cx_runtime_admit(call, sync->stream->runtime) == CUEXEC_OK ||
        stream_uses_host(sync->stream))
        cx_sync_submit(call, sync, kind);
    else
        cx_future_refuse(&sync->armed.future);
}

static const struct op_kind sync_kind = {.issue = cx_sync_issue,
                                         .complete = complete_sync,
                                         .fences = true,
                                         .may_pass = true,
                                         .ends_graph = END_SYNC};
static const struct op_kind flush_kind = {
    .issue = issue_flush, .complete = complete_flush, .may_pass = true, .ends_graph = END_SYNC};

static void start_sync(cuexec_future *future)
{
    submit("a lazy sync", sync_of(future), &sync_kind);
}

const struct future_class cx_sync_class = {"a sync", SYNC_HOOKS, .start = start_sync,
                                           .clear = cx_sync_clear};
static const struct future_class flush_class = {"a flush", SYNC_HOOKS, .clear = cx_sync_clear};

static cuexec_future *sync_new(const char *call, cuexec_stream *stream, bool lazy)
{
    if (cx_stream_check(call, stream) != CUEXEC_OK)
        return cx_future_failed();
    struct sync *sync = cx_sync_new(&cx_sync_class, sizeof *sync, stream, lazy);
    if (!sync)
        return cx_future_not_synced();
    if (!lazy)
        submit(call, sync, &sync_kind);
    return &sync->armed.future;
}

cuexec_future *cuexec_stream_sync(cuexec_stream *stream)
{
    return sync_new(__func__, stream, false);
}

cuexec_future *cuexec_stream_sync_lazy(cuexec_stream *stream)
{
    return sync_new(__func__, stream, true);
}

cuexec_future *cuexec_stream_flush(cuexec_stream *stream)
{
    if (cx_stream_check(__func__, stream) != CUEXEC_OK)
        return cx_future_failed();
    struct sync *flush = cx_sync_new(&flush_class, sizeof *flush, stream, false);
    if (!flush)
        return cx_future_no_memory();
    submit(__func__, flush, &flush_kind);
    return &flush->armed.future;
}
