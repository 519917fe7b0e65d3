/* It travels to the owner as one item. There it puts a sync into each stream that has something to
 * wait for or to report, and waits for them all. */
#include "ops/sync_all.h"

#include "ops/sync.h"
#include "runtime/tracked.h"

struct sync_all {
    struct relay relay;
    struct work work;
    const cuexec_runtime *runtime; /* only to compare */
    uint64_t sync_set;
};

static bool covers(const struct sync_all *all, const cuexec_stream *stream)
{
    return stream->runtime == all->runtime &&
           (!all->sync_set || stream_sync_set(stream) == all->sync_set);
}

/* It was not submitted in order with the stream's refusals, so it leaves them unseen. */
static void complete_member(cuexec_stream *stream, struct op *op)
{
    struct error refusal = cx_stream_unseen_refusal(stream, op->stamp);
    const struct error *error = cx_stream_error(stream);
    error = error ? error : &refusal;
    struct error outcome =
        error->status == CUEXEC_OK ? NO_ERROR : cx_error_within(error, "stream", stream->name);
    cx_sync_fence_and_arm(sync_of_op(op), outcome);
}

static void add_member(struct bundle *bundle, cuexec_stream *stream)
{
    static const struct op_kind kind = {
        .issue = cx_sync_issue,
        .complete = complete_member,
        .fences = true,
        .unstamped = true,
        .ends_graph = END_SYNC,
    };
    uint64_t stamp = atomic_load(&stream->intake.stamp);
    if (stream->schedule.state == STREAM_IDLE && cx_timeline_is_idle(&stream->timeline) &&
        stream->sticky.error.status == CUEXEC_OK &&
        cx_stream_unseen_refusal(stream, stamp).status == CUEXEC_OK)
        return;
    struct sync *sync = cx_sync_new(&cx_sync_class, sizeof *sync, stream, false);
    if (!sync) {
        bundle->incomplete = true;
        return;
    }
    sync->op = (struct op){.stream = stream, &kind, stamp & STAMP_MASK};
    cx_stream_append(&sync->op);
    cx_bundle_add(bundle, &sync->armed.future);
}

static void run_sync_all(struct work *work, cuexec_runtime *runtime)
{
    struct sync_all *all = CONTAINER_OF(work, struct sync_all, work);
    struct bundle bundle = {0};
    if (cx_runtime_has_failed(runtime)) {
        cx_error_report(&runtime->fault);
        cx_bundle_add(&bundle, cx_future_failed());
    }
    for (cuexec_stream *stream = NULL;
         (stream = cx_stream_next_in(runtime, all->sync_set, stream));)
        add_member(&bundle, stream);
    if (!all->sync_set)
        cx_runtime_gather_tracked(runtime, &bundle);
    cx_relay_connect(&all->relay, cx_bundle_close(&bundle));
}

/* Until it has arrived, it is behind whatever the calling thread is doing for the runtime. */
static bool sync_all_needs(cuexec_future *future)
{
    struct sync_all *all = CONTAINER_OF(future, struct sync_all, relay.future);
    if (atomic_load(&all->relay.connected))
        return cx_relay_needs(future);
    EACH_SCOPE (held, &cx_held_scope)
        if (covers(all, held->object))
            return true;
    EACH_SCOPE (scope, &cx_tracked_scope)
        if (!all->sync_set && ((const struct tracked *)scope->object)->runtime == all->runtime)
            return true;
    return false;
}

cuexec_future *cx_sync_all(const char *call, cuexec_runtime *runtime, uint64_t sync_set,
                           bool urgent)
{
    static const struct future_class class = {"a sync of many streams", PHASE_PENDING,
                                              .needs = sync_all_needs, .retire = cx_relay_retire};
    struct sync_all *all = cx_relay_new(&class, sizeof *all, NULL);
    if (!all)
        return cx_future_not_synced();
    all->relay.future.waiting = runtime->waiting;
    all->relay.future.urgent = urgent;
    all->runtime = runtime;
    all->sync_set = sync_set;
    if (runtime_submit(call, runtime, &all->work, run_sync_all) != CUEXEC_OK)
        cx_future_refuse(&all->relay.future);
    return &all->relay.future;
}

cuexec_future *cuexec_runtime_sync(cuexec_runtime *runtime)
{
    if (cx_runtime_resolve(__func__, &runtime) != CUEXEC_OK)
        return cx_future_failed();
    return cx_sync_all(__func__, runtime, 0, false);
}
