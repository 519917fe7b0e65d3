/* A process may exit at any moment and from any thread, with no hang, crash or output. On a GPU,
 * the kernels belong to a static cudart, whose teardown is part of the exit. Gates and journals
 * live in pinned memory, which that teardown frees, so nothing here uses them. */
#include "../support/support.h"

#include "runtime/cudart.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    MOMENTS = 60,
    GPU_MOMENT = 2000,
    PRODUCERS = 4,
};

static atomic_bool is_stuck;
static struct thread *sleepers[4];
static size_t sleeper_count;

static _Noreturn void never_return(void)
{
    for (;;)
        pause();
}

static cuexec_status do_exit(void *arg)
{
    (void)arg;
    exit(EXIT_ON_PURPOSE);
}

static cuexec_status then_exit(cuexec_status before, void *arg)
{
    (void)before;
    return do_exit(arg);
}

static cuexec_status task_exit(cuexec_task *task, void *arg)
{
    launch_empty(cuexec_task_stream(task));
    return do_exit(arg);
}

static cuexec_status enqueue_exit(void *native, void *arg)
{
    return cuexec_host_enqueue(native, do_exit, arg);
}

static cuexec_status stick(void *arg)
{
    (void)arg;
    is_stuck = true;
    never_return();
}

static void launch_many(void)
{
    for (int i = 0; i < 1000; i++)
        assert_ok(launch_empty(fx.stream));
}

/* Another thread will end the process while this one waits. */
static _Noreturn void wait_for_the_end(cuexec_future *future)
{
    cuexec_future_await(future);
    never_return();
}

/* Handlers run in reverse order, so this one comes after the library's. */
static void start_below(void (*handler)(void))
{
    assert_int_equal(atexit(handler), 0);
    fixture_start(fixture_options());
    cuexec_log_set_hook(NULL, NULL);
}

TEST(main_may_return_with_work_queued_held_and_in_flight, EXITS)
{
    launch_many();
    assert_ok(cuexec_stream_sleep(fx.stream, HOUR));
    launch_many();
    cuexec_future_detach(cuexec_stream_sync(fx.stream));
    cuexec_future_detach(cuexec_task_spawn(pool_of(1), task_sleep, NULL));
}

TEST(a_closure_may_exit, EXITS)
{
    launch_many();
    wait_for_the_end(cuexec_future_new(fx.runtime, do_exit, NULL));
}

TEST(a_host_function_may_exit, EXITS)
{
    launch_many();
    assert_ok(cuexec_stream_host_fn(fx.stream, then_exit, NULL));
    wait_for_the_end(cuexec_stream_sync(fx.stream));
}

TEST(a_task_may_exit, EXITS | ONLY_HOST)
{
    wait_for_the_end(cuexec_task_spawn(pool_of(1), task_exit, NULL));
}

TEST(a_continuation_may_exit, EXITS | ONLY_HOST)
{
    cuexec_future *sync = cuexec_stream_sync(fx.stream);
    wait_for_the_end(cuexec_future_then(sync, then_exit, NULL));
}

TEST(work_on_the_host_device_may_exit, EXITS | ONLY_HOST)
{
    cuexec_future_detach(cuexec_stream_call(fx.stream, enqueue_exit, NULL));
    wait_for_the_end(cuexec_stream_sync(fx.stream));
}

TEST(a_closure_that_never_ends_does_not_stop_the_exit, EXITS)
{
    cuexec_future_detach(cuexec_future_new(fx.runtime, stick, NULL));
    assert_eventually(is_stuck);
    launch_many();
}

TEST(a_host_function_that_never_ends_does_not_stop_the_exit, EXITS | ONLY_HOST)
{
    assert_ok(host_call(fx.stream, stick, NULL));
    assert_eventually(is_stuck);
}

static void put_to_sleep(cuexec_fn fn, void *arg)
{
    sleepers[sleeper_count] = thread_start(fn, arg);
    assert_true(thread_blocks(sleepers[sleeper_count++]));
}

static void join_sleepers(void)
{
    for (size_t i = 0; i < sleeper_count; i++)
        assert_status(thread_join(sleepers[i]), CUEXEC_E_CLOSED);
}

static cuexec_status launch_until_refused(void *stream)
{
    cuexec_status status;
    while ((status = launch_empty(stream)) == CUEXEC_OK)
        continue;
    return status;
}

static cuexec_status take_lease(void *pool)
{
    cuexec_lease lease;
    return cuexec_pool_lease(pool, &lease);
}

static void put_waiters_to_sleep(void)
{
    static cuexec_lease lease;
    cuexec_pool *pool = pool_of(1);
    assert_ok(cuexec_pool_lease(pool, &lease));
    assert_ok(cuexec_stream_sleep(fx.stream, HOUR));
    put_to_sleep(do_drop, cuexec_stream_sync(fx.stream));
    put_to_sleep(do_wait, promise_new().future);
    put_to_sleep(take_lease, pool);
    put_to_sleep(launch_until_refused, fx.stream);
}

TEST(a_later_handler_can_join_threads_that_slept_on_futures_a_pool_and_a_bound, EXITS | NO_RUNTIME)
{
    start_below(join_sleepers);
    put_waiters_to_sleep();
}

TEST(a_later_handler_can_join_sleepers_while_the_owner_is_stuck, EXITS | NO_RUNTIME | ONLY_HOST)
{
    start_below(join_sleepers);
    put_waiters_to_sleep();
    cuexec_future_detach(cuexec_future_new(fx.runtime, stick, NULL));
    assert_eventually(is_stuck);
}

TEST(a_later_handler_on_the_owner_thread_can_join_sleepers, EXITS | NO_RUNTIME | ONLY_HOST)
{
    start_below(join_sleepers);
    put_waiters_to_sleep();
    wait_for_the_end(cuexec_future_new(fx.runtime, do_exit, NULL));
}

static cuexec_pool *kept_pool;
static cuexec_buffer *kept_buffer;

static void assert_works_or_is_closed(cuexec_status status)
{
    if (status != CUEXEC_E_CLOSED)
        assert_ok(status);
}

static void use_and_release_everything(void)
{
    cuexec_runtime *runtime;
    cuexec_stream *stream;
    cuexec_buffer *buffer;
    int runs = 0;
    assert_closed(cuexec_runtime_new(NULL, &runtime));
    assert_closed(cuexec_runtime_health(fx.runtime));
    assert_closed(cuexec_stream_new(fx.runtime, NULL, &stream));
    assert_closed(cuexec_buffer_new(fx.stream, 1, &buffer));
    assert_closed(await_call(do_count, &runs));
    assert_closed(launch_empty(fx.stream));
    assert_closed(await_sync(fx.stream));
    assert_closed(cuexec_task_run(kept_pool, task_count, &runs));
    assert_int_equal(runs, 0);
    assert_works_or_is_closed(cuexec_buffer_free(kept_buffer));
    assert_works_or_is_closed(cuexec_pool_destroy(kept_pool));
    assert_works_or_is_closed(cuexec_stream_destroy(fx.stream));
    assert_works_or_is_closed(cuexec_runtime_destroy(fx.runtime));
}

static void start_with_things_to_release(void)
{
    start_below(use_and_release_everything);
    kept_pool = pool_of(2);
    assert_ok(cuexec_buffer_new(fx.stream, 1, &kept_buffer));
    cuexec_future_detach(cuexec_task_start(kept_pool, task_sleep, NULL));
    launch_many();
}

TEST(a_later_handler_may_call_the_library_and_destroy_a_runtime, EXITS | NO_RUNTIME)
{
    start_with_things_to_release();
}

TEST(a_later_handler_may_release_everything_when_a_closure_has_exited,
     EXITS | NO_RUNTIME | ONLY_HOST)
{
    start_with_things_to_release();
    wait_for_the_end(cuexec_future_new(fx.runtime, do_exit, NULL));
}

TEST(a_later_handler_may_release_everything_when_a_task_has_exited, EXITS | NO_RUNTIME | ONLY_HOST)
{
    start_with_things_to_release();
    wait_for_the_end(cuexec_task_spawn(kept_pool, task_exit, NULL));
}

TEST(a_later_handler_may_release_everything_when_a_closure_never_ends,
     EXITS | NO_RUNTIME | ONLY_HOST)
{
    start_with_things_to_release();
    cuexec_future_detach(cuexec_future_new(fx.runtime, stick, NULL));
    assert_eventually(is_stuck);
}

static cuexec_status task_stick(cuexec_task *task, void *arg)
{
    (void)task;
    return stick(arg);
}

TEST(a_later_handler_may_release_everything_when_a_task_never_ends, EXITS | NO_RUNTIME | ONLY_HOST)
{
    start_with_things_to_release();
    cuexec_future_detach(cuexec_task_spawn(kept_pool, task_stick, NULL));
    assert_eventually(is_stuck);
}

static void finish_the_work(void)
{
    launch_many();
    assert_ok(await_sync(fx.stream));
    fixture_stop();
}

TEST(an_earlier_handler_finds_the_library_working, EXITS | ONLY_HOST)
{
    assert_int_equal(atexit(finish_the_work), 0);
}

static atomic_size_t steps;
static size_t moment;

static cuexec_status task_step(cuexec_task *task, void *arg)
{
    cuexec_stream *stream = cuexec_task_stream(task);
    cuexec_buffer *buffer;
    cuexec_future_detach(cuexec_buffer_new_async(stream, 1, &buffer));
    cuexec_stream_fill(stream, buffer, 0, 1, 0);
    cuexec_buffer_free(buffer);
    for (int i = 0; i < 8; i++)
        launch_empty(stream);
    return host_call(stream, do_nothing, arg);
}

static cuexec_status produce(void *pool)
{
    cuexec_status status;
    while ((status = cuexec_task_run(pool, task_step, NULL)) == CUEXEC_OK &&
           (status = await_call(do_nothing, NULL)) == CUEXEC_OK)
        steps++;
    return status;
}

static void exit_amid_traffic(void)
{
    start_below(join_sleepers);
    cuexec_pool *pool = pool_of(PRODUCERS / 2);
    while (sleeper_count < PRODUCERS)
        sleepers[sleeper_count++] = thread_start(produce, pool);
    assert_eventually(steps >= moment);
    exit(EXIT_ON_PURPOSE);
}

TEST(an_exit_at_any_moment_gives_each_busy_thread_closed, NO_RUNTIME | ONLY_HOST)
{
    for (moment = 0; moment < MOMENTS; moment++) {
        fixture_note("after %zu steps", moment);
        assert_int_equal(child_run(exit_amid_traffic), EXIT_ON_PURPOSE);
    }
}

TEST(an_exit_gives_each_thread_that_is_busy_on_a_gpu_closed, EXITS | NO_RUNTIME | ONLY_GPU)
{
    moment = GPU_MOMENT;
    exit_amid_traffic();
}

static cuexec_status get_stuck_in_cudart(void)
{
    is_stuck = true;
    never_return();
}

static cuexec_cudart stuck_cudart = {.identity = &stuck_cudart, .last_error = get_stuck_in_cudart};

__attribute__((destructor)) static void detach_stuck_cudart(void)
{
    cuexec_cudart_detach(&stuck_cudart);
}

static cuexec_status ask_cudarts(void *arg)
{
    static struct cudart_caller caller;
    (void)arg;
    cx_cudart_join(&caller);
    return cx_cudart_clear_errors(&caller);
}

TEST(exit_does_not_wait_for_a_cudart_that_is_stuck, EXITS | ONLY_HOST)
{
    cuexec_cudart_attach(&stuck_cudart);
    thread_start(ask_cudarts, NULL);
    assert_eventually(is_stuck);
    exit(EXIT_ON_PURPOSE);
}
