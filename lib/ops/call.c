/* Stream closures. Those that are safe to capture may be batched. */
#include "ops/call.h"

#include "batch/instance.h"
#include "future/closure.h"

/* What a closure puts into the driver's queues cannot be seen. This is a guess, which
 * docs/reliability.md turns into a limit. */
#define CLOSURE_ENTRIES 8

struct error cx_call_run(cuexec_stream *stream, const struct stream_call *call)
{
    cuexec_runtime *runtime = stream->runtime;
    void *native = cx_timeline_lend(&stream->timeline);
    cx_runtime_begin_closure(runtime, call->label, call->id);
    cx_forget_last();
    struct error error =
        cx_error_returned(call->fn(native, call->arg), "stream closure", call->label);
    /* Counted first, so that a fault which shows now names this stream. */
    cx_timeline_count(&stream->timeline, CLOSURE_ENTRIES);
    cx_runtime_end_closure(runtime);
    cx_runtime_restore(runtime, call->label, error.status != CUEXEC_OK);
    if (cx_runtime_has_failed(runtime) || cx_timeline_take_back(&stream->timeline) == CUEXEC_OK ||
        error.status != CUEXEC_OK)
        return error;
    cx_explain("a stream closure on \"%s\"", stream->name);
    return cx_error_last();
}

struct error cx_call_run_captured(cuexec_stream *stream, const struct stream_call *call,
                                  const char *what)
{
    cuexec_runtime *runtime = stream->runtime;
    bool strict = runtime->options.flags & CUEXEC_RUNTIME_CHECK_CAPTURES;
    struct error error = cx_call_run(stream, call);
    if (cx_runtime_has_failed(runtime) ||
        DEVICE(runtime, capture_check, stream->timeline.native, strict) == CUEXEC_OK ||
        error.status != CUEXEC_OK)
        return error;
    cx_explain("%s closure \"%s\" on stream \"%s\"", what, call->label ? call->label : "unlabelled",
               stream->name);
    return cx_error_last();
}

struct call_op {
    struct closure closure;
    struct op op;
    cuexec_stream_fn fn;
    const cuexec_stream *stream; /* only to compare */
};

static struct call_op *call_of(const struct op *op)
{
    return CONTAINER_OF(op, struct call_op, op);
}

/* Returns its future if it has succeeded, for the caller to finish. Otherwise the stream fails. */
static cuexec_future *claim_and_run(cuexec_stream *stream, struct op *op, bool in_batch)
{
    struct closure *closure = &call_of(op)->closure;
    if (!cx_future_claim(&closure->future)) {
        cx_stream_fail(
            stream, cx_stream_loss(stream, CUEXEC_E_CANCELLED, "a stream closure was cancelled"));
        return NULL;
    }
    const struct stream_call call = {call_of(op)->fn, closure->arg, closure->label, op};
    struct scope scope;
    scope_enter(&scope, NULL, &closure->future);
    struct error error =
        in_batch ? cx_call_run_captured(stream, &call, "capturable") : cx_call_run(stream, &call);
    scope_leave(&scope);
    if (error.status == CUEXEC_OK)
        return &closure->future;
    cx_stream_fail(stream, cx_error_copy(&error));
    cx_future_finish(&closure->future, error);
    return NULL;
}

/* It runs once it has left the backlog, so that it takes no room there however long it runs. */
static void complete_call(cuexec_stream *stream, struct op *op)
{
    if (cx_stream_error(stream)) {
        cx_future_abort(&call_of(op)->closure.future, cx_stream_outcome(stream));
        return;
    }
    /* It may destroy what those keep alive, and would wait for them. */
    if (!op->kind->capture_key)
        cx_instances_drop_batches(cx_stream_cache(stream));
    cuexec_future *future = claim_and_run(stream, op, false);
    if (future)
        cx_future_finish(future, NO_ERROR);
}

static uintptr_t function_of(const struct op *op)
{
    return (uintptr_t)call_of(op)->fn;
}

static cuexec_future *run_captured(cuexec_stream *stream, struct op *op)
{
    cuexec_future *future = claim_and_run(stream, op, true);
    if (future)
        cx_future_suspend(future);
    return future;
}

static void discard_call(struct op *op)
{
    cx_future_abort(&call_of(op)->closure.future, error_stock(CUEXEC_E_CLOSED));
}

#define CALL_KIND                                                                          \
    .complete = complete_call, .discard = discard_call, .enqueues = true, .bounded = true, \
    .may_pass = true, .ends_graph = END_CLOSURE

static const struct op_kind opaque_kind = {CALL_KIND};
static const struct op_kind capturable_kind = {CALL_KIND, .capture_key = function_of,
                                               .run_captured = run_captured};

static bool call_needs(cuexec_future *future)
{
    return scope_includes(CONTAINER_OF(future, struct call_op, closure.future)->stream);
}

static cuexec_future *call_new(const char *name, cuexec_stream *stream, const struct op_kind *kind,
                               cuexec_stream_fn fn, const struct context *context)
{
    static const struct future_class class = {
        .name = "a stream closure",
        .submitted = PHASE_QUEUED,
        .needs = call_needs,
        .retire = cx_closure_retire,
    };
    struct call_op *call = cx_closure_new(name, &class, sizeof *call, context, false);
    cuexec_status status = cx_stream_check_call(name, stream, call, fn != NULL);
    if (!call)
        return cx_future_failed();
    call->fn = fn;
    call->stream = stream;
    if (status == CUEXEC_OK)
        stream_set_waiting(stream, &call->closure.future);
    if (status != CUEXEC_OK || cx_stream_submit(name, stream, kind, &call->op) != CUEXEC_OK)
        cx_future_refuse(&call->closure.future);
    return &call->closure.future;
}

cuexec_future *cuexec_stream_call(cuexec_stream *stream, cuexec_stream_fn fn, void *arg)
{
    return call_new(__func__, stream, &opaque_kind, fn, BORROWED(arg));
}

cuexec_future *cuexec_stream_call_copy(cuexec_stream *stream, cuexec_stream_fn fn,
                                       const void *capture, size_t size, cuexec_destructor destroy)
{
    return call_new(__func__, stream, &opaque_kind, fn, COPIED(capture, size, destroy));
}

cuexec_future *cuexec_stream_call_capturable(cuexec_stream *stream, cuexec_stream_fn fn, void *arg)
{
    return call_new(__func__, stream, &capturable_kind, fn, BORROWED(arg));
}

cuexec_future *cuexec_stream_call_capturable_copy(cuexec_stream *stream, cuexec_stream_fn fn,
                                                  const void *capture, size_t size,
                                                  cuexec_destructor destroy)
{
    return call_new(__func__, stream, &capturable_kind, fn, COPIED(capture, size, destroy));
}
