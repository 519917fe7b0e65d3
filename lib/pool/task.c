/* A task's life, from the call that asks for it until its future is ready. */
#include "pool/task.h"

#include "base/process.h"
#include "ops/wait.h"

#include <string.h>

static cuexec_status enrol(const char *call, cuexec_task *task, bool nested)
{
    cuexec_pool *pool = task->pool;
    pthread_mutex_lock(&pool->lock);
    cuexec_status status = cx_pool_admit(call, pool, nested);
    if (status == CUEXEC_OK)
        cx_wait_group_add(&pool->tasks);
    pthread_mutex_unlock(&pool->lock);
    if (status == CUEXEC_OK)
        cx_runtime_track(pool->runtime, &task->tracked, future_of(task));
    return status;
}

static void leave_pool(cuexec_task *task, cuexec_pool *pool)
{
    if (!task->tracked.future)
        return;
    cx_runtime_untrack(pool->runtime, &task->tracked);
    cx_wait_group_done(&pool->tasks);
}

/* It stays in the pool until its future is ready, so that whoever waits for the pool sees that. */
static void finish(cuexec_task *task, struct error error)
{
    cuexec_pool *pool = cx_pool_retain(task->pool);
    cx_future_retain_weak(future_of(task));
    cx_future_finish(future_of(task), error);
    leave_pool(task, pool);
    cx_future_release_weak(future_of(task));
    cx_pool_release(pool);
}

/* For a task whose body will not run. */
static void release_joiners(cuexec_task *task, const struct error *error)
{
    if (task->end)
        cx_future_finish(recording_future(task->end), cx_error_copy(error));
    if (task->returned)
        cx_future_finish(task->returned, NO_ERROR);
}

static cuexec_future *fail_unstarted(cuexec_task *task, struct error error)
{
    release_joiners(task, &error);
    finish(task, error);
    return future_of(task);
}

static void task_cancelled(cuexec_future *future)
{
    cuexec_task *task = task_of(future);
    cx_pool_withdraw(task->pool, &task->waiter);
    struct error error = cx_error_known(CUEXEC_E_CANCELLED, "a task was cancelled");
    release_joiners(task, &error);
    cx_error_clear(&error);
    leave_pool(task, task->pool);
}

static bool task_needs(cuexec_future *future)
{
    cuexec_task *task = task_of(future);
    pthread_mutex_lock(&task->lock);
    bool needs = task->slot && scope_includes(&task->slot->stream);
    pthread_mutex_unlock(&task->lock);
    return needs || (cx_task_current() && cx_task_has_ancestor(cx_task_current(), task));
}

static void task_retire(cuexec_future *future)
{
    cuexec_task *task = task_of(future);
    cuexec_future_detach(task->start);
    if (task->pool)
        cx_pool_release(task->pool);
    cx_closure_retire(future);
}

static void task_clear(cuexec_future *future)
{
    cuexec_task *task = task_of(future);
    cuexec_future_detach(task->returned);
    if (task->end)
        cx_future_release(recording_future(task->end));
    pthread_mutex_destroy(&task->lock);
    cx_lineage_release(task->lineage);
}

const struct future_class cx_task_class = {
    .name = "a task",
    .submitted = PHASE_QUEUED,
    .needs = task_needs,
    .cancelled = task_cancelled,
    .retire = task_retire,
    .clear = task_clear,
};

static void device_done(struct listener *listener)
{
    cuexec_task *task = CONTAINER_OF(listener, cuexec_task, listener);
    /* From here on, an abort cannot reach the stream's next holder. */
    pthread_mutex_lock(&task->pool->lock);
    pthread_mutex_lock(&task->lock);
    struct slot *slot = task->slot;
    struct list children = task->children;
    task->slot = NULL;
    task->children = (struct list){0};
    pthread_mutex_unlock(&task->lock);
    pthread_mutex_unlock(&task->pool->lock);

    cx_task_release_children(&children);
    cx_slot_end_task(slot);
    cx_slot_release(slot);
    finish(task, cx_error_copy(&listener->future->error));
}

static struct error run_body(cuexec_task *task)
{
    if (atomic_load(&task->aborted))
        return cx_error_known(CUEXEC_E_CANCELLED, "a task was cancelled before it started");
    if (cx_runtime_admit("a task", task->pool->runtime) != CUEXEC_OK ||
        (task->start && cx_stream_wait("a child task", &task->slot->stream, task->start,
                                       WAIT_FIRM | WAIT_UNBOUNDED) != CUEXEC_OK))
        return cx_error_last();

    struct scope in_runtime;
    struct scope in_task;
    struct scope scope;
    runtime_enter_scope(task->pool->runtime, &in_runtime);
    scope_enter(&in_task, &cx_tracked_scope, &task->tracked);
    cx_closure_enter(&task->closure, &scope);
    int cancel_state = thread_defer_cancel();
    struct error error =
        cx_closure_leave(&task->closure, "task", task->fn(task, task->closure.arg));
    thread_restore_cancel(cancel_state);
    scope_leave(&in_task);
    scope_leave(&in_runtime);
    return error;
}

static void hold_slot(cuexec_task *task, struct slot *slot)
{
    cx_slot_begin_task(slot, task->lineage);
    pthread_mutex_lock(&task->lock);
    task->slot = slot;
    pthread_mutex_unlock(&task->lock);
}

static void run(cuexec_task *task)
{
    task->end->outcome = run_body(task);
    cx_task_join_children(task);
    cx_recording_submit("ending a task", task->end, &task->slot->stream, false);
    cx_future_finish(task->returned, NO_ERROR);
    cx_future_suspend(future_of(task));
    task->listener =
        (struct listener){.future = recording_future(task->end), .notify = device_done};
    cx_future_listen(&task->listener);
}

static void run_nested(cuexec_task *task)
{
    struct slot *slot = NULL;
    /* This may wait for the owner, which may wait for a task that has been claimed. */
    cuexec_status status = cx_pool_take_now("a nested task", task->pool, &slot);
    if (!cx_future_claim(future_of(task))) {
        if (slot)
            cx_slot_release(slot);
    } else if (status == CUEXEC_OK) {
        hold_slot(task, slot);
        run(task);
    } else {
        fail_unstarted(task, cx_error_last());
    }
}

/* The context's destructor may run on this thread after the task has left its pool, so the job
 * keeps the pool, and the runtime waits for the job. */
static void run_job(struct job *job)
{
    cuexec_task *task = CONTAINER_OF(job, cuexec_task, job);
    cuexec_pool *pool = task->pool;
    cuexec_runtime *runtime = pool->runtime;
    struct scope scope;
    runtime_enter_scope(runtime, &scope);
    if (task->slot)
        run(task);
    else
        run_nested(task);
    scope_leave(&scope);
    cx_pool_release(pool);
    cx_wait_group_done(&runtime->jobs);
}

/* Has a helper run it: on its slot, or if it has none yet as a nested task. */
static void queue_job(cuexec_task *task)
{
    cx_wait_group_add(&cx_pool_retain(task->pool)->runtime->jobs);
    task->job.run = run_job;
    cx_helper_queue(&task->job);
}

static void serve_task(struct waiter *waiter, struct slot *slot, const struct error *error)
{
    cuexec_task *task = CONTAINER_OF(waiter, cuexec_task, waiter);
    if (!slot) {
        fail_unstarted(task, cx_error_copy(error));
        return;
    }
    hold_slot(task, slot);
    queue_job(task);
}

static cuexec_task *task_new(const char *call, cuexec_task_fn fn, const struct context *context)
{
    static const struct future_class returned_class = {.name = "a body", PHASE_PENDING};
    static _Atomic uint64_t tasks_made;
    cuexec_task *task = cx_closure_new(call, &cx_task_class, sizeof *task, context, false);
    if (!task)
        return NULL;
    memset((char *)task + sizeof task->closure, 0, sizeof *task - sizeof task->closure);
    task->fn = fn;
    task->id = atomic_fetch_add(&tasks_made, 1) + 1;
    task->waiter = (struct waiter){.future = future_of(task), .serve = serve_task};
    task->returned = cx_future_new(&returned_class, sizeof(cuexec_future), false);
    task->end = cx_recording_new(false);
    pthread_mutex_init(&task->lock, NULL);
    return task;
}

/* How a task is asked for. A child has a parent and no pool. */
struct order {
    const char *call;
    cuexec_pool *pool;
    cuexec_task *parent;
    bool is_child, runs_here;
};

static cuexec_status check_order(struct order *order, const cuexec_task *task)
{
    const char *call = order->call;
    if (!task->fn || (order->is_child && !order->parent))
        return cx_refuse_null(call, task->fn ? "parent" : "fn");
    if (!task->returned || !task->end)
        return cx_refuse_in(call, CUEXEC_E_NO_MEMORY);
    if (order->runs_here && thread_is_critical())
        return cx_refuse(deadlock_code(), "%s: the owner thread cannot run a task", call);
    if (order->parent)
        order->pool = order->parent->pool;
    return cx_pool_resolve(call, &order->pool);
}

static cuexec_future *begin(struct order order, cuexec_task_fn fn, const struct context *context)
{
    const char *call = order.call;
    cuexec_task *task = task_new(call, fn, context);
    cuexec_status status = task ? check_order(&order, task) : CUEXEC_E_NO_MEMORY;
    /* The parent cannot join a child that was never made, and must not succeed without it. */
    if (status != CUEXEC_OK && status != CUEXEC_E_FORKED && order.parent)
        cx_stream_refuse(cuexec_task_stream(order.parent));
    if (!task)
        return cx_future_failed();
    if (status != CUEXEC_OK) {
        struct error error = cx_error_last();
        release_joiners(task, &error);
        cx_future_finish(future_of(task), error);
        return future_of(task);
    }
    task->pool = cx_pool_retain(order.pool);
    task->runtime = order.pool->runtime;
    future_of(task)->waiting = task->runtime->waiting;
    future_of(task)->urgent = order.pool->options.priority < 0;
    status = cx_task_set_origin(call, task, order.parent);
    bool nested = order.parent || cx_pool_is_nested(order.pool);
    if (order.runs_here)
        cx_future_claim(future_of(task));
    if (status == CUEXEC_OK)
        status = enrol(call, task, nested);
    if (status == CUEXEC_OK && order.parent)
        status = cx_task_adopt(call, order.parent, task);

    if (status == CUEXEC_OK && order.runs_here) {
        struct slot *slot;
        status = (nested ? cx_pool_take_now : cx_pool_take)(call, order.pool, &slot);
        if (status == CUEXEC_OK) {
            hold_slot(task, slot);
            run(task);
        }
    } else if (status == CUEXEC_OK && nested) {
        queue_job(task);
    } else if (status == CUEXEC_OK) {
        status = cx_pool_enqueue(call, order.pool, &task->waiter);
    }
    return status == CUEXEC_OK ? future_of(task) : fail_unstarted(task, cx_error_last());
}

cuexec_future *cuexec_task_spawn(cuexec_pool *pool, cuexec_task_fn fn, void *arg)
{
    return begin((struct order){__func__, .pool = pool}, fn, BORROWED(arg));
}

cuexec_future *cuexec_task_spawn_copy(cuexec_pool *pool, cuexec_task_fn fn, const void *capture,
                                      size_t size, cuexec_destructor destroy)
{
    return begin((struct order){__func__, .pool = pool}, fn, COPIED(capture, size, destroy));
}

cuexec_future *cuexec_task_start(cuexec_pool *pool, cuexec_task_fn fn, void *arg)
{
    return begin((struct order){__func__, pool, .runs_here = true}, fn, BORROWED(arg));
}

cuexec_status cuexec_task_run(cuexec_pool *pool, cuexec_task_fn fn, void *arg)
{
    return cuexec_future_await(
        begin((struct order){__func__, pool, .runs_here = true}, fn, BORROWED(arg)));
}

cuexec_future *cuexec_task_spawn_child(cuexec_task *parent, cuexec_task_fn fn, void *arg)
{
    return begin((struct order){__func__, NULL, parent, true, false}, fn, BORROWED(arg));
}

cuexec_future *cuexec_task_spawn_child_copy(cuexec_task *parent, cuexec_task_fn fn,
                                            const void *capture, size_t size,
                                            cuexec_destructor destroy)
{
    return begin((struct order){__func__, NULL, parent, true, false}, fn,
                 COPIED(capture, size, destroy));
}

cuexec_future *cuexec_task_start_child(cuexec_task *parent, cuexec_task_fn fn, void *arg)
{
    return begin((struct order){__func__, NULL, parent, true, true}, fn, BORROWED(arg));
}

bool cuexec_task_is_aborted(cuexec_task *task)
{
    return task && atomic_load(&task->aborted);
}

cuexec_stream *cuexec_task_stream(cuexec_task *task)
{
    return task ? &task->slot->stream : NULL;
}

cuexec_pool *cuexec_task_pool(cuexec_task *task)
{
    return task ? task->pool : NULL;
}

uint64_t cuexec_task_id(cuexec_task *task)
{
    return task ? task->id : 0;
}
