/* Which waiters spin: by the way to wait that was chosen, and in a crowd. */
#include "base/spin.h"
#include "future/future.h"
#include "support/support.h"

#include <stdlib.h>

enum {
    /* More than a waiter makes when it only looks for a moment. */
    MANY_LOOKS = 40,
    WAITS = 30,
    CPUS = 8,
    SPARE = CPUS - 2, /* beside an owner and a watcher */
};

unsigned __wrap_cx_cpus(void);

unsigned __wrap_cx_cpus(void)
{
    return CPUS;
}

static bool has_looked_often(void *looks)
{
    return ++*(int *)looks >= MANY_LOOKS;
}

static bool spins(bool urgent)
{
    int looks = 0;
    return cx_spin_waiting(WAITING_BALANCED, urgent, UINT64_MAX, has_looked_often, &looks);
}

static void count_sleepers(unsigned count, bool asleep)
{
    while (count--)
        cx_spin_count_sleeper(asleep);
}

static cuexec_status sleep_and_wake(void *times)
{
    count_sleepers(*(unsigned *)times, true);
    count_sleepers(*(unsigned *)times, false);
    return CUEXEC_OK;
}

static bool spins_after_others_woke(unsigned wake_ups, bool urgent)
{
    assert_ok(thread_join(thread_start(sleep_and_wake, &wake_ups)));
    threads_join_all();
    return spins(urgent);
}

static void gather_crowd(void)
{
    count_sleepers(CPUS, true);
}

TEST(in_a_busy_crowd_only_an_urgent_waiter_spins, OWN_PROCESS | NO_RUNTIME)
{
    gather_crowd();
    for (int i = 0; i < WAITS; i++) {
        assert_false(spins_after_others_woke(SPARE, false));
        /* The crowd may miss a wait without having gone dormant. */
        assert_false(spins(false));
    }
    assert_eventually(spins_after_others_woke(SPARE, true));
}

TEST(a_waiter_spins_again_when_few_others_wake_or_the_crowd_is_gone, OWN_PROCESS | NO_RUNTIME)
{
    gather_crowd();
    assert_false(spins_after_others_woke(SPARE, false));
    assert_eventually(
        (sleep_and_wake(&(unsigned){CPUS}), spins_after_others_woke(SPARE - 1, false)));
    count_sleepers(CPUS, false);
    assert_eventually(spins_after_others_woke(SPARE, false));
}

static bool is_urgent(cuexec_future *future)
{
    bool urgent = future->urgent;
    assert_ok(cuexec_future_await(future));
    return urgent;
}

TEST(the_futures_of_an_urgent_stream_or_pool_are_urgent)
{
    for (int urgent = 0; urgent < 2; urgent++) {
        cuexec_stream *stream = stream_at(-urgent);
        cuexec_event *event = event_with(0);
        assert_ok(cuexec_stream_record(stream, event));
        cuexec_future *sync = cuexec_stream_sync(stream);
        assert_int_equal(is_urgent(cuexec_future_when_all(&sync, 1)), urgent);
        assert_int_equal(is_urgent(sync), urgent);
        assert_int_equal(is_urgent(cuexec_event_sync(event)), urgent);
        assert_int_equal(is_urgent(cuexec_stream_call(stream, on_stream_count, counter_new())),
                         urgent);

        cuexec_pool_options of_pool = CUEXEC_POOL_OPTIONS_INIT;
        of_pool.count = 1;
        of_pool.priority = -urgent;
        cuexec_pool *pool = pool_with(of_pool);
        assert_int_equal(is_urgent(cuexec_pool_sync_all(pool)), urgent);
        assert_int_equal(is_urgent(cuexec_task_spawn(pool, task_count, counter_new())), urgent);
    }
}

TEST(the_variable_or_a_flag_says_how_a_runtimes_futures_are_waited_for, OWN_PROCESS | NO_RUNTIME)
{
    const struct {
        const char *variable;
        unsigned flag;
        enum waiting waiting;
    } cases[] = {
        {"balanced", 0, WAITING_BALANCED},
        {"latency", 0, WAITING_FOR_LATENCY},
        {"cpu", 0, WAITING_FOR_CPU},
        {"cpu", CUEXEC_RUNTIME_LOWEST_LATENCY, WAITING_FOR_LATENCY},
        {"latency", CUEXEC_RUNTIME_LEAST_CPU, WAITING_FOR_CPU},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cuexec_runtime_options options = fixture_options();
        options.flags |= cases[i].flag;
        setenv("CUEXEC_WAIT", cases[i].variable, 1);
        fixture_start(options);
        cuexec_future *sync = cuexec_stream_sync(fx.stream);
        enum waiting waiting = sync->waiting;
        assert_ok(cuexec_future_await(sync));
        assert_int_equal(waiting, cases[i].waiting);
    }
}

TEST(for_the_least_cpu_nobody_spins, NO_RUNTIME)
{
    int looks = 0;
    assert_false(cx_spin_waiting(WAITING_FOR_CPU, true, UINT64_MAX, has_looked_often, &looks));
    assert_int_equal(looks, 0);
    assert_int_equal(cx_spin_begin(WAITING_FOR_CPU), 0);
}
