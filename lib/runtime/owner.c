#include "runtime/owner.h"

#include "base/clock.h"
#include "base/spin.h"
#include "device/trace.h"
#include "runtime/cudart.h"
#include "runtime/inbox.h"
#include "runtime/module.h"

/* Many streams' fences can be due for a poll at once. Urgent work waits for only this many. */
#define TIMERS_BESIDE_URGENT 4

static void run_close(struct work *work, cuexec_runtime *runtime)
{
    (void)work;
    runtime->closing = true;
    if (runtime->scheduler)
        runtime->scheduler_ops->close(runtime->scheduler);
}

void cx_owner_close(cuexec_runtime *runtime)
{
    runtime->close_work.run = run_close;
    cx_queue_close(&runtime->queue, &runtime->close_work.item);
}

/* Returns whether more streams are ready. */
static bool run_streams(cuexec_runtime *runtime)
{
    return runtime->scheduler && runtime->scheduler_ops->run(runtime->scheduler);
}

static bool try_to_finish(cuexec_runtime *runtime)
{
    return runtime->closing && !runtime->unfinished && cx_queue_seal(&runtime->queue);
}

static bool has_items(void *queue)
{
    return cx_queue_has_items(queue);
}

static void wait_for_work(cuexec_runtime *runtime, bool had_work)
{
    struct queue *queue = &runtime->queue;
    uint64_t deadline = runtime->timers.least ? runtime->timers.least->key : NEVER;
    uint64_t expected = LESSER(runtime->awake_until, deadline);
    runtime->awake_until = 0;
    cx_activity_idle(&runtime->activity);
    if (had_work)
        runtime->spin_until = cx_spin_begin(runtime->waiting);
    bool found = expected ? cx_spin_expecting(SPINNER_OWNER, expected, has_items, queue)
                          : cx_spin_on(&runtime->spin_until, deadline, has_items, queue);
    if (!found && (deadline == NEVER || clock_now() < deadline))
        cx_queue_sleep(queue, deadline);
    cx_activity_busy(&runtime->activity);
}

static void run_loop(cuexec_runtime *runtime)
{
    for (bool had_work = true;;) {
        had_work |= cx_inbox_run(runtime);
        cx_timers_run(runtime, runtime_has_urgent(runtime) ? TIMERS_BESIDE_URGENT : SIZE_MAX);
        if (run_streams(runtime) || runtime->inbox.deferred.first)
            continue;
        if (try_to_finish(runtime))
            return;
        wait_for_work(runtime, had_work);
        had_work = false;
    }
}

void cx_owner_main(cuexec_runtime *runtime)
{
    struct scope scope;
    cx_thread_name("cuexec-owner");
    if (cx_tracing)
        cx_trace_name_thread("cuexec-owner");
    cx_role = (struct role){.duty = DUTY_OWNER, .jobs = &runtime->jobs};
    runtime_enter_scope(runtime, &scope);
    cx_thread_wake_on_time();

    if (cx_device_open(runtime->options.device, scope.object, &runtime->device) == CUEXEC_OK) {
        runtime->options.device = runtime->device->id;
        bool on_gpu = runtime->device->id != CUEXEC_DEVICE_HOST;
        /* This starts the program's cudart, so that the exit handler comes before its teardown. */
        if (on_gpu) {
            cx_cudart_join(&runtime->cudart_caller);
            cx_cudart_clear_errors(&runtime->cudart_caller);
        }
        cx_runtime_set_stage(runtime, STAGE_RUNNING);
        cx_activity_busy(&runtime->activity);
        run_loop(runtime);
        cx_runtime_probe(runtime);
        cx_modules_stop(runtime);
        runtime->device->ops->close(runtime->device);
        if (on_gpu)
            cx_cudart_leave(&runtime->cudart_caller);
    } else {
        runtime->fault = cx_error_last();
    }
    runtime->device = NULL;
    scope_leave(&scope);
    cx_runtime_set_stage(runtime, STAGE_OFF_DEVICE);
}
