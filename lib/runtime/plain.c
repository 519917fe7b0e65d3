/* Submitting plain closures, and the library's own calls to the owner thread. */
#include "base/process.h"
#include "device/trace.h"
#include "runtime/run.h"

struct lazy {
    struct plain plain;
    cuexec_runtime *runtime; /* a reference, or NULL if the closure was refused */
};

uint8_t cx_submitter(void)
{
    static atomic_uint threads;
    static _Thread_local uint8_t number;
    if (!number)
        number = (uint8_t)(atomic_fetch_add(&threads, 1) % UINT8_MAX + 1);
    return number;
}

static cuexec_status push(const char *call, struct plain *plain, cuexec_runtime *runtime)
{
    plain->closure.future.submitter = cx_submitter();
    if (cx_tracing)
        cx_trace_mark(call, plain);
    cuexec_status status = runtime_submit(call, runtime, &plain->work, cx_plain_run);
    if (status != CUEXEC_OK)
        cx_bound_leave(&runtime->closures, 1);
    return status;
}

static cuexec_status submit(const char *call, struct plain *plain, cuexec_runtime *runtime,
                            bool may_block)
{
    uint64_t place;
    cuexec_status status = cx_runtime_admit(call, runtime);
    if (status != CUEXEC_OK)
        return status;
    enum entry entry = cx_bound_enter(&runtime->closures, &place);
    if (entry == ENTRY_REFUSED)
        return cx_refuse(CUEXEC_E_FULL, "%s: the queue is full (max_closures is %llu)", call,
                         (unsigned long long)runtime->closures.limit);
    if (entry == ENTRY_ADMITTED || !may_block)
        return push(call, plain, runtime);

    /* The runtime may be destroyed while this thread sleeps. */
    cx_runtime_retain(runtime);
    cx_bound_wait(&runtime->closures, place);
    status = push(call, plain, runtime);
    cx_runtime_release(runtime);
    return status;
}

static struct lazy *lazy_of(cuexec_future *future)
{
    return CONTAINER_OF(future, struct lazy, plain.closure.future);
}

static void start_lazy(cuexec_future *future)
{
    struct lazy *lazy = lazy_of(future);
    if (submit("a lazy closure", &lazy->plain, lazy->runtime, false) != CUEXEC_OK)
        cx_future_abort(future, cx_error_last());
}

static void clear_lazy(cuexec_future *future)
{
    if (lazy_of(future)->runtime)
        cx_runtime_release(lazy_of(future)->runtime);
}

static struct plain *plain_new(const char *call, cuexec_fn fn, const struct context *context,
                               bool lazy)
{
    static const struct future_class classes[] = {
        {"a closure", PHASE_QUEUED, .retire = cx_closure_retire},
        {"a closure", PHASE_QUEUED, start_lazy, .retire = cx_closure_retire, .clear = clear_lazy},
    };
    size_t size = lazy ? sizeof(struct lazy) : sizeof(struct plain);
    struct plain *plain = cx_closure_new(call, &classes[lazy], size, context, lazy);
    if (plain)
        plain->fn = fn;
    return plain;
}

static cuexec_future *future_new(const char *call, cuexec_runtime *runtime, cuexec_fn fn,
                                 const struct context *context, bool lazy)
{
    struct plain *plain = plain_new(call, fn, context, lazy);
    if (!plain)
        return cx_future_failed();
    cuexec_future *future = &plain->closure.future;
    cuexec_status status = fn ? cx_runtime_resolve(call, &runtime) : cx_refuse_null(call, "fn");
    if (status == CUEXEC_OK)
        future->waiting = runtime->waiting;
    if (lazy)
        lazy_of(future)->runtime = status == CUEXEC_OK ? cx_runtime_retain(runtime) : NULL;
    else if (status == CUEXEC_OK)
        status = submit(call, plain, runtime, true);
    return status == CUEXEC_OK ? future : cx_future_refuse(future);
}

cuexec_future *cuexec_future_new(cuexec_runtime *runtime, cuexec_fn fn, void *arg)
{
    return future_new(__func__, runtime, fn, BORROWED(arg), false);
}

cuexec_future *cuexec_future_new_copy(cuexec_runtime *runtime, cuexec_fn fn, const void *capture,
                                      size_t size, cuexec_destructor destroy)
{
    return future_new(__func__, runtime, fn, COPIED(capture, size, destroy), false);
}

cuexec_future *cuexec_future_lazy(cuexec_runtime *runtime, cuexec_fn fn, void *arg)
{
    return future_new(__func__, runtime, fn, BORROWED(arg), true);
}

cuexec_future *cuexec_future_lazy_copy(cuexec_runtime *runtime, cuexec_fn fn, const void *capture,
                                       size_t size, cuexec_destructor destroy)
{
    return future_new(__func__, runtime, fn, COPIED(capture, size, destroy), true);
}

static cuexec_status call_here(cuexec_runtime *runtime, cuexec_fn fn, void *arg)
{
    if (runtime->closing)
        return cx_refuse(CUEXEC_E_CLOSED, "%s", cx_stock_text(CUEXEC_E_CLOSED));
    if (!cx_runtime_is_usable(runtime))
        return cx_error_report(&runtime->fault);
    return fn(arg);
}

static cuexec_status call_there(cuexec_runtime *runtime, cuexec_fn fn, void *arg)
{
    if (thread_is_critical())
        return cx_refuse(deadlock_code(), "this thread cannot wait for an owner thread");
    struct plain *plain = plain_new("calling the owner thread", fn, BORROWED(arg), false);
    if (!plain)
        return CUEXEC_E_NO_MEMORY;
    if (!runtime_post(runtime, &plain->work, cx_plain_run_call, NEW_WORK))
        cx_future_finish(&plain->closure.future, error_stock(CUEXEC_E_CLOSED));
    return cuexec_future_drop(&plain->closure.future);
}

cuexec_status cx_runtime_call(const char *call, cuexec_runtime *runtime, cuexec_fn fn, void *arg)
{
    cuexec_status status = cx_runtime_admit(call, runtime);
    if (status != CUEXEC_OK)
        return status;
    status = runtime_is_owner(runtime) ? call_here(runtime, fn, arg) : call_there(runtime, fn, arg);
    return status == CUEXEC_OK ? CUEXEC_OK : cx_explain("%s", call);
}
