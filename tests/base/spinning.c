/* Which waiters spin when more of them wait than there are CPUs. */
#include "base/cpus.h"
#include "base/spin.h"
#include "future/future.h"
#include "support/support.h"

enum {
    /* More than a waiter makes when it only looks for a moment. */
    MANY_LOOKS = 40,
    WAITS = 300,
};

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

static bool spins_after(unsigned wake_ups, bool urgent)
{
    count_sleepers(wake_ups, true);
    count_sleepers(wake_ups, false);
    return spins(urgent);
}

static void need_two_cpus(void)
{
    if (cx_cpus() < 2)
        skip();
}

TEST(in_a_busy_crowd_only_an_urgent_waiter_spins, OWN_PROCESS | NO_RUNTIME)
{
    need_two_cpus();
    count_sleepers(cx_cpus(), true);
    for (int i = 0; i < WAITS; i++) {
        assert_false(spins_after(2, false));
        /* The crowd may miss a wait without having gone dormant. */
        assert_false(spins(false));
    }
    assert_eventually(spins_after(2, true));
}

TEST(a_waiter_spins_again_when_only_it_wakes_or_the_crowd_is_gone, OWN_PROCESS | NO_RUNTIME)
{
    need_two_cpus();
    count_sleepers(cx_cpus(), true);
    assert_false(spins_after(2, false));
    assert_eventually(spins_after(1, false));
    count_sleepers(cx_cpus(), false);
    assert_eventually(spins_after(2, false));
}

static bool is_urgent(cuexec_future *future)
{
    bool urgent = future->urgent;
    assert_ok(cuexec_future_await(future));
    return urgent;
}

TEST(the_futures_of_an_urgent_stream_are_urgent)
{
    for (int urgent = 0; urgent < 2; urgent++) {
        cuexec_stream_options options = CUEXEC_STREAM_OPTIONS_INIT;
        options.priority = -urgent;
        cuexec_stream *stream = stream_with(options);
        cuexec_event *event = event_with(0);
        assert_ok(cuexec_stream_record(stream, event));
        cuexec_future *sync = cuexec_stream_sync(stream);
        assert_int_equal(is_urgent(cuexec_future_when_all(&sync, 1)), urgent);
        assert_int_equal(is_urgent(cuexec_stream_sync(stream)), urgent);
        assert_int_equal(is_urgent(cuexec_event_sync(event)), urgent);
        assert_int_equal(is_urgent(cuexec_stream_call(stream, on_stream_count, counter_new())),
                         urgent);
    }
}
