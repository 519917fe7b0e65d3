/* Wakers and completion queues, through which an event loop learns that a future is ready. */
#include "support/support.h"

#include <fcntl.h>
#include <poll.h>

static void count_wake(void *wakes)
{
    ++*(atomic_int *)wakes;
}

static cuexec_waker *waker_on(cuexec_future *future, cuexec_wake_fn fn, void *arg)
{
    cuexec_waker *waker;
    assert_ok(cuexec_waker_new(future, fn, arg, &waker));
    return waker;
}

TEST(each_waker_is_called_once_unless_it_was_destroyed_first, NO_RUNTIME)
{
    struct promise promise = promise_new();
    atomic_int wakes[3] = {0};
    cuexec_waker *wakers[COUNT(wakes)];
    for (size_t i = 0; i < COUNT(wakes); i++)
        wakers[i] = waker_on(promise.future, count_wake, &wakes[i]);
    assert_ok(cuexec_waker_destroy(wakers[1]));
    assert_int_equal(wakes[0] + wakes[2], 0);
    promise_keep(promise);
    assert_ok(cuexec_waker_destroy(wakers[0]));
    assert_ok(cuexec_waker_destroy(wakers[2]));
    assert_int_equal(wakes[0], 1);
    assert_int_equal(wakes[1], 0);
    assert_int_equal(wakes[2], 1);
}

TEST(a_waker_starts_a_lazy_sync_and_is_called_though_nobody_waits)
{
    atomic_int *wakes = memory_new(sizeof *wakes);
    struct gate *gate = gate_stream(fx.stream);
    cuexec_future *sync = cuexec_stream_sync_lazy(fx.stream);
    cuexec_waker *waker = waker_on(sync, count_wake, wakes);
    cuexec_future_detach(sync);
    assert_ok(await_flush(fx.stream));
    assert_int_equal(*wakes, 0);
    gate_open(gate);
    assert_eventually(*wakes == 1);
    assert_ok(cuexec_waker_destroy(waker));
}

struct one_shot {
    cuexec_future *future;
    cuexec_waker *waker;
    cuexec_status polled;
    bool had_waker;
};

static void poll_and_destroy(void *arg)
{
    struct one_shot *shot = arg;
    shot->polled = cuexec_future_poll(shot->future);
    shot->had_waker = shot->waker && cuexec_waker_destroy(shot->waker) == CUEXEC_OK;
}

TEST(a_wake_function_finds_its_future_ready_and_may_destroy_its_own_waker, NO_RUNTIME)
{
    struct promise promise = promise_new();
    struct one_shot shots[] = {{.future = promise.future}, {.future = promise.future}};
    assert_ok(cuexec_waker_new(promise.future, poll_and_destroy, &shots[0], &shots[0].waker));
    promise_fail(promise);
    assert_ok(cuexec_waker_new(promise.future, poll_and_destroy, &shots[1], &shots[1].waker));
    for (size_t i = 0; i < COUNT(shots); i++) {
        assert_status(shots[i].polled, OWN_CODE);
        assert_true(shots[i].had_waker);
    }
}

static cuexec_status destroy_waker(cuexec_status before, void *waker)
{
    (void)before;
    return cuexec_waker_destroy(waker);
}

TEST(destroying_a_waker_waits_for_its_function_on_another_thread, NO_RUNTIME)
{
    struct promise promise = promise_new();
    struct gate *gate = gate_new();
    cuexec_waker *waker = waker_on(promise.future, wake_pass, gate);
    struct thread *completer = thread_start(do_complete, promise.handle);
    gate_await_arrival(gate);
    cuexec_future *destruction = cuexec_future_then(promise.future, destroy_waker, waker);
    assert_pending(destruction);
    gate_open(gate);
    assert_ok(cuexec_future_await(destruction));
    assert_ok(thread_join(completer));
}

struct loop {
    cuexec_cq *queue;
    int fd;
};

static struct loop loop_new(void)
{
    struct loop loop;
    assert_ok(cuexec_cq_new(&loop.queue));
    assert_ok(cuexec_cq_fd(loop.queue, &loop.fd));
    return loop;
}

static bool is_readable(struct loop loop, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = loop.fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

static size_t take(struct loop loop, cuexec_completion *completions, size_t capacity)
{
    size_t taken = SIZE_MAX;
    assert_ok(cuexec_cq_take(loop.queue, completions, capacity, &taken));
    return taken;
}

TEST(a_queue_is_readable_just_while_it_has_completions_and_gives_the_oldest_first, NO_RUNTIME)
{
    struct loop loop = loop_new();
    struct promise promises[] = {promise_new(), promise_new(), promise_new()};
    cuexec_completion taken[COUNT(promises)];
    for (size_t i = 0; i < COUNT(promises); i++)
        assert_ok(cuexec_cq_add(loop.queue, promises[i].future, &promises[i]));
    assert_false(is_readable(loop, 0));
    assert_int_equal(take(loop, taken, 3), 0);

    for (size_t i = COUNT(promises); i-- > 0;)
        promise_fail(promises[i]);
    assert_int_equal(take(loop, taken, 0), 0);
    assert_int_equal(take(loop, taken, 2), 2);
    assert_true(is_readable(loop, 0));
    assert_int_equal(take(loop, taken + 2, 1), 1);
    assert_false(is_readable(loop, 0));
    for (size_t i = 0; i < COUNT(taken); i++) {
        assert_ptr_equal(taken[i].tag, &promises[2 - i]);
        assert_ptr_equal(taken[i].future, promises[2 - i].future);
        assert_own_failure(cuexec_future_drop(taken[i].future));
    }
    assert_ok(cuexec_cq_destroy(loop.queue));
}

TEST(a_future_that_is_ready_comes_out_once_for_each_time_that_it_was_added, NO_RUNTIME)
{
    struct loop loop = loop_new();
    struct promise promise = promise_new();
    cuexec_completion taken[3];
    promise_keep(promise);
    assert_ok(cuexec_cq_add(loop.queue, promise.future, NULL));
    assert_ok(cuexec_cq_add(loop.queue, promise.future, NULL));
    assert_true(is_readable(loop, 0));
    assert_int_equal(take(loop, taken, COUNT(taken)), 2);
    assert_ok(cuexec_future_drop(taken[0].future));
    assert_ok(cuexec_future_drop(taken[1].future));
    assert_ok(cuexec_cq_destroy(loop.queue));
}

static cuexec_future *some_future(size_t index, cuexec_pool *pool)
{
    if (index % 3 == 0)
        return cuexec_future_lazy(fx.runtime, do_nothing, NULL);
    if (index % 3 == 1)
        return cuexec_task_spawn(pool, task_append, journal_new(1));
    assert_ok(launch_empty(fx.stream));
    return cuexec_stream_sync(fx.stream);
}

TEST(one_descriptor_serves_thousands_of_closures_tasks_and_syncs)
{
    enum {
        FUTURES = 3000
    };
    struct loop loop = loop_new();
    cuexec_pool *pool = pool_of(4);
    int *arrivals = memory_new(FUTURES * sizeof *arrivals);
    for (size_t i = 0; i < FUTURES; i++) {
        cuexec_future *future = some_future(i, pool);
        assert_ok(cuexec_cq_add(loop.queue, future, &arrivals[i]));
        cuexec_future_detach(future);
    }
    for (size_t left = FUTURES; left > 0;) {
        cuexec_completion taken[16];
        assert_true(is_readable(loop, 15000));
        size_t count = take(loop, taken, COUNT(taken));
        assert_in_range(count, 1, left);
        for (size_t i = 0; i < count; i++, left--) {
            assert_int_equal(++*(int *)taken[i].tag, 1);
            assert_ok(cuexec_future_poll(taken[i].future));
            assert_ok(cuexec_future_drop(taken[i].future));
        }
    }
    assert_false(is_readable(loop, 0));
    assert_ok(cuexec_cq_destroy(loop.queue));
}

TEST(destroying_a_queue_closes_its_descriptor_and_lets_its_futures_go_on, NO_RUNTIME)
{
    struct loop loop = loop_new();
    struct promise ready = promise_new(), pending = promise_new();
    assert_int_equal(fcntl(loop.fd, F_GETFD), FD_CLOEXEC);
    assert_ok(cuexec_cq_add(loop.queue, ready.future, NULL));
    assert_ok(cuexec_cq_add(loop.queue, pending.future, NULL));
    promise_keep(ready);
    assert_ok(cuexec_cq_destroy(loop.queue));
    assert_int_equal(fcntl(loop.fd, F_GETFD), -1);
    promise_keep(pending);
    assert_ok(cuexec_future_poll(pending.future));
}
