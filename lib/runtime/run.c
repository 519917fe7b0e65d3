#include "runtime/run.h"

#include "base/log.h"
#include "device/trace.h"
#include "runtime/cudart.h"

void cx_runtime_begin_closure(cuexec_runtime *runtime, const char *label, const void *id)
{
    activity_enter_closure(&runtime->activity, label);
    if (cx_tracing)
        cx_trace_push(label ? label : "closure", id);
}

void cx_runtime_end_closure(cuexec_runtime *runtime)
{
    if (cx_tracing)
        cx_trace_pop();
    activity_leave_closure(&runtime->activity);
}

void cx_runtime_restore(cuexec_runtime *runtime, const char *label, bool failed)
{
    if (cx_runtime_has_failed(runtime))
        return;
    /* Asking a cudart would start the driver, which the host device is meant to leave alone. */
    bool on_host = runtime->options.device == CUEXEC_DEVICE_HOST;
    cuexec_status left = on_host ? CUEXEC_OK : cx_cudart_clear_errors(&runtime->cudart_caller);
    if (left != CUEXEC_OK && !failed)
        cx_log(CUEXEC_LOG_WARNING, "closure \"%s\" returned success and left CUDA error %d behind",
               label ? label : "unlabelled", left);
    if (failed || left != CUEXEC_OK)
        cx_runtime_probe(runtime);
    else
        cx_runtime_is_usable(runtime);
}

/* Returns false, having finished the future, if its function must not run. */
static bool claim(cuexec_future *future, cuexec_runtime *runtime)
{
    if (!cx_runtime_has_failed(runtime))
        return cx_future_claim(future);
    cx_future_abort(future, cx_error_copy(&runtime->fault));
    return false;
}

void cx_plain_run(struct work *work, cuexec_runtime *runtime)
{
    struct plain *plain = CONTAINER_OF(work, struct plain, work);
    struct closure *closure = &plain->closure;
    runtime_flush(runtime, FLUSH_FOR_CLOSURE);
    cx_bound_leave(&runtime->closures, 1);
    if (!claim(&closure->future, runtime))
        return;
    struct scope scope;
    cx_closure_enter(closure, &scope);
    cx_runtime_begin_closure(runtime, closure->label, plain);
    struct error error = cx_closure_leave(closure, "closure", plain->fn(closure->arg));
    cx_runtime_end_closure(runtime);

    /* A failure may be a fault, which must be known by the time it is read. After a success the
     * future comes first: meanwhile its waiter would take its cache line back. */
    const char *label = closure->label;
    bool failed = error.status != CUEXEC_OK;
    if (failed)
        cx_runtime_restore(runtime, label, true);
    cx_future_finish(&closure->future, error);
    if (!failed)
        cx_runtime_restore(runtime, label, false);
}

void cx_plain_run_call(struct work *work, cuexec_runtime *runtime)
{
    struct plain *plain = CONTAINER_OF(work, struct plain, work);
    cuexec_future *future = &plain->closure.future;
    if (claim(future, runtime))
        cx_future_finish(future, cx_runtime_attempt(runtime, plain->fn, plain->closure.arg));
}

uint8_t cx_plain_submitter(const struct work *work)
{
    if (work->run != cx_plain_run)
        return 0;
    return CONTAINER_OF(work, struct plain, work)->closure.future.submitter;
}
