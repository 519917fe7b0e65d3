/* The owner thread's loop, and what it does about faults. */
#include "base/clock.h"
#include "base/log.h"
#include "base/park.h"
#include "base/process.h"
#include "base/spin.h"
#include "core/cudart.h"
#include "core/runtime.h"
#include "device/trace.h"

/* Looking again gathers the rest of a burst that is being submitted, without waiting for it. */
#define TAKES_PER_TURN 4

static void set_stage(cuexec_runtime *runtime, enum stage stage)
{
    atomic_store(&runtime->stage, stage);
    cx_unpark(&runtime->stage);
}

static void publish_fault(cuexec_runtime *runtime)
{
    runtime->fault = cx_error_last();
    cx_error_mark_read(&runtime->fault);
    cx_log(CUEXEC_LOG_ERROR, "the runtime has failed for good: %s", cx_error_text(&runtime->fault));
    atomic_store_explicit(&runtime->failed, true, memory_order_release);
}

void cx_runtime_fail(cuexec_runtime *runtime)
{
    if (runtime_fault(runtime))
        return;
    EACH_LAYER (runtime, describe)
        layer->ops->describe(layer);
    publish_fault(runtime);
    EACH_LAYER (runtime, failed)
        layer->ops->failed(layer);
}

bool cx_runtime_has_failed(cuexec_runtime *runtime)
{
    if (process_is_exiting() && atomic_load(&runtime->stage) != STAGE_OFF_DEVICE) {
        runtime->device->ops->abandon(runtime->device);
        cx_set_last(CUEXEC_ORIGIN_LIBRARY, CUEXEC_E_CLOSED, "the process is exiting");
        cx_runtime_fail(runtime);
        set_stage(runtime, STAGE_OFF_DEVICE);
    }
    return runtime_fault(runtime) != NULL;
}

static bool passes(cuexec_runtime *runtime, cuexec_status (*check)(struct device *))
{
    if (cx_runtime_has_failed(runtime))
        return false;
    if (check(runtime->device) == CUEXEC_OK)
        return true;
    cx_runtime_fail(runtime);
    return false;
}

bool cx_runtime_is_usable(cuexec_runtime *runtime)
{
    return passes(runtime, runtime->device->ops->restore);
}

void cx_runtime_probe(cuexec_runtime *runtime)
{
    passes(runtime, runtime->device->ops->probe);
}

struct error cx_runtime_attempt(cuexec_runtime *runtime, cuexec_fn fn, void *arg)
{
    if (!cx_runtime_is_usable(runtime))
        return cx_error_copy(&runtime->fault);
    if (fn(arg) == CUEXEC_OK)
        return NO_ERROR;
    struct error error = cx_error_last();
    cx_runtime_probe(runtime);
    return error;
}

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

void cx_runtime_tidy(cuexec_runtime *runtime, const char *label, bool failed)
{
    if (cx_runtime_has_failed(runtime))
        return;
    /* Asking a cudart would start the driver, which the host device is meant to leave alone. */
    bool on_host = runtime->options.device == CUEXEC_DEVICE_HOST;
    cuexec_status left = on_host ? CUEXEC_OK : cx_cudart_clear_errors();
    if (left != CUEXEC_OK && !failed)
        cx_log(CUEXEC_LOG_WARNING, "closure \"%s\" returned success and left CUDA error %d behind",
               label ? label : "unlabelled", left);
    if (failed || left != CUEXEC_OK)
        cx_runtime_probe(runtime);
    else
        cx_runtime_is_usable(runtime);
}

void cx_runtime_settle(cuexec_runtime *runtime)
{
    EACH_LAYER (runtime, settle)
        layer->ops->settle(layer);
}

void cx_runtime_gather(cuexec_runtime *runtime, struct bundle *bundle)
{
    EACH_LAYER (runtime, gather)
        layer->ops->gather(layer, bundle);
}

static void run_close(struct work *work, cuexec_runtime *runtime)
{
    (void)work;
    runtime->closing = true;
    EACH_LAYER (runtime, close)
        layer->ops->close(layer);
}

static void run_exit(struct work *work, cuexec_runtime *runtime)
{
    (void)work;
    cx_runtime_has_failed(runtime);
}

void cx_runtime_expect(cuexec_runtime *runtime, uint64_t by)
{
    if (atomic_exchange(&runtime->expected_by, by) == 0)
        cx_queue_push(&runtime->queue, &runtime->expect_work.item);
}

static void run_expect(struct work *work, cuexec_runtime *runtime)
{
    (void)work;
    runtime->awake_until = atomic_exchange(&runtime->expected_by, 0);
}

static bool run_queue(cuexec_runtime *runtime)
{
    struct link *link = cx_queue_take(&runtime->queue);
    bool any = link != NULL;
    while (link) {
        struct work *work = CONTAINER_OF(link, struct work, item.link);
        link = link->next;
        /* A future lies before its item, and a launch's arguments behind. */
        const char *ahead = work->item.neighbour;
        if (ahead) {
            __builtin_prefetch(ahead - CACHE_LINE, 1);
            __builtin_prefetch(ahead, 1);
            __builtin_prefetch(ahead + CACHE_LINE);
        }
        work->run(work, runtime);
    }
    return any;
}

static uint64_t poll_layers(cuexec_runtime *runtime)
{
    uint64_t first = NEVER;
    EACH_LAYER (runtime, poll) {
        uint64_t next = layer->ops->poll(layer);
        first = LESSER(first, next);
    }
    return first;
}

static bool is_quiet(cuexec_runtime *runtime)
{
    bool quiet = true;
    EACH_LAYER (runtime, is_quiet)
        quiet &= layer->ops->is_quiet(layer);
    return quiet;
}

static bool has_items(void *queue)
{
    return cx_queue_has_items(queue);
}

static void rest(cuexec_runtime *runtime, uint64_t deadline)
{
    struct queue *queue = &runtime->queue;
    uint64_t expected = LESSER(runtime->awake_until, deadline);
    runtime->awake_until = 0;
    if (expected ? !cx_spin_expecting(SPINNER_OWNER, expected, has_items, queue)
                 : !cx_spin(SPINNER_OWNER, deadline, has_items, queue))
        cx_queue_sleep(queue, deadline);
}

static void serve(cuexec_runtime *runtime)
{
    struct queue *queue = &runtime->queue;
    for (;;) {
        for (int takes = 0; takes < TAKES_PER_TURN && run_queue(runtime); takes++)
            continue;
        uint64_t deadline = poll_layers(runtime);
        if (deadline == 0)
            continue;
        if (runtime->closing && is_quiet(runtime) && cx_queue_seal(queue))
            return;
        cx_activity_idle(&runtime->activity);
        rest(runtime, deadline);
        cx_activity_busy(&runtime->activity);
    }
}

void *cx_runtime_main(void *arg)
{
    cuexec_runtime *runtime = arg;
    cx_thread_name("cuexec-owner");
    if (cx_tracing)
        cx_trace_name_thread("cuexec-owner");
    cx_role = (struct role){.duty = DUTY_OWNER, .runtime = runtime};
    runtime->close_work.run = run_close;
    runtime->exit_work.run = run_exit;
    runtime->expect_work.run = run_expect;

    if (cx_device_open(runtime->options.device, runtime, &runtime->device) == CUEXEC_OK) {
        runtime->options.device = runtime->device->id;
        /* This starts the program's cudart, so that the exit handler comes before its teardown. */
        if (runtime->device->id != CUEXEC_DEVICE_HOST)
            cx_cudart_clear_errors();
        set_stage(runtime, STAGE_RUNNING);
        cx_activity_busy(&runtime->activity);
        serve(runtime);
        cx_runtime_probe(runtime);
        EACH_LAYER (runtime, stop)
            layer->ops->stop(layer);
        runtime->device->ops->close(runtime->device);
    } else {
        runtime->fault = cx_error_last();
    }
    runtime->device = NULL;
    set_stage(runtime, STAGE_OFF_DEVICE);
    return NULL;
}
