/* What a program can learn about a runtime without its owner's help: the watchdog and the figures.
 */
#include "support/support.h"

#define WATCHDOG (20 * MILLISECOND)

static void start_watched(uint64_t watchdog_ns)
{
    cuexec_runtime_options options = fixture_options();
    options.watchdog_ns = watchdog_ns;
    fixture_start(options);
}

static struct gate *gate_owner_as(const char *label)
{
    const char *before = cuexec_label(label);
    struct gate *gate = gate_owner();
    cuexec_label(before);
    return gate;
}

static void assert_owner_recovers(struct gate *gate)
{
    gate_open(gate);
    assert_ok(await_call(do_nothing, NULL));
    assert_eventually(stats_now().owner_stuck_ns == 0);
}

TEST(the_watchdog_names_each_stuck_closure_once_and_the_figures_show_it_while_it_lasts)
{
    start_watched(WATCHDOG);
    const char *const labels[] = {"first laggard", "second laggard"};
    for (size_t i = 0; i < COUNT(labels); i++) {
        uint64_t start = now_ns();
        struct gate *gate = gate_owner_as(labels[i]);
        assert_logged(CUEXEC_LOG_WARNING, labels[i]);
        assert_true(now_ns() - start >= WATCHDOG);
        assert_eventually(stats_now().owner_stuck_ns >= 4 * WATCHDOG);
        uint64_t stuck = stats_now().owner_stuck_ns;
        assert_true(stuck <= now_ns() - start);
        assert_ok(cuexec_runtime_health(fx.runtime));
        assert_owner_recovers(gate);
        assert_int_equal(logged(CUEXEC_LOG_WARNING, labels[i]), 1);
    }
}

TEST(the_watchdog_names_a_stuck_stream_closure)
{
    start_watched(WATCHDOG);
    struct gate *gate = gate_new();
    const char *before = cuexec_label("laggard");
    cuexec_future_detach(cuexec_stream_call(fx.stream, on_stream_pass, gate));
    cuexec_label(before);
    assert_logged(CUEXEC_LOG_WARNING, "laggard");
    assert_owner_recovers(gate);
}

TEST(the_watchdog_needs_no_stream, NO_RUNTIME)
{
    cuexec_runtime_options options = fixture_options();
    options.watchdog_ns = WATCHDOG;
    assert_ok(cuexec_runtime_new(&options, &fx.runtime));
    struct gate *gate = gate_owner_as("laggard");
    assert_logged(CUEXEC_LOG_WARNING, "laggard");
    assert_owner_recovers(gate);
}

TEST(a_watchdog_that_is_off_or_not_yet_due_says_nothing_and_does_not_delay_destruction, ONLY_HOST)
{
    const uint64_t limits[] = {0, HOUR, UINT64_MAX};
    for (size_t i = 0; i < COUNT(limits); i++) {
        start_watched(limits[i]);
        struct gate *gate = gate_owner_as("laggard");
        cuexec_future *behind = cuexec_future_new(fx.runtime, do_nothing, NULL);
        assert_status(cuexec_future_wait_for(behind, 2 * WATCHDOG), CUEXEC_PENDING);
        assert_int_equal(stats_now().owner_stuck_ns, 0);
        gate_open(gate);
        assert_ok(cuexec_future_await(behind));
    }
    assert_int_equal(logged(CUEXEC_LOG_WARNING, "laggard"), 0);
}

TEST(the_watchdog_does_not_blame_a_closure_for_a_stream_that_is_held_after_it, ONLY_HOST)
{
    start_watched(10 * WATCHDOG);
    const char *before = cuexec_label("innocent");
    assert_ok(await_call(do_nothing, NULL));
    assert_ok(cuexec_stream_sleep(fx.stream, 20 * WATCHDOG));
    assert_ok(await_sync(fx.stream));
    cuexec_label(before);
    assert_int_equal(logged(CUEXEC_LOG_WARNING, "innocent"), 0);
}

TEST(operations_count_as_queued_until_they_reach_the_driver)
{
    cuexec_stream *other = stream_named("other");
    struct journal *journal = journal_new(5);
    struct gate *gates[] = {gate_host(fx.stream), gate_host(other)};
    uint64_t holders = stats_now().operations_queued;
    assert_ok(append_range(fx.stream, journal, 0, 5));
    assert_ok(launch_empty(other));
    assert_eventually(stats_now().operations_queued == holders + 6);
    for (size_t i = 0; i < COUNT(gates); i++)
        gate_open(gates[i]);
    assert_ok(await_runtime());
    assert_eventually(stats_now().operations_queued == 0);
}

TEST(operations_count_as_queued_once_accepted_though_a_closure_blocks_the_owner)
{
    cuexec_stream *other = stream_named("other");
    assert_int_equal(stats_now().operations_queued, 0);
    struct gate *gate = gate_owner();
    assert_ok(append_range(fx.stream, journal_new(5), 0, 5));
    assert_ok(launch_empty(other));
    cuexec_future *sync = cuexec_stream_sync(other);
    stream_destroy(other);
    assert_int_equal(stats_now().operations_queued, 7);
    gate_open(gate);
    assert_ok(cuexec_future_await(sync));
    assert_eventually(stats_now().operations_queued == 0);
}

static cuexec_status launch_on(void *stream)
{
    return launch_empty(stream);
}

TEST(an_operation_that_waits_for_room_in_its_stream_does_not_count_as_queued)
{
    cuexec_stream_options options = CUEXEC_STREAM_OPTIONS_INIT;
    options.max_backlog = 1;
    cuexec_stream *stream = stream_with(options);
    struct gate *gate = gate_owner();
    assert_ok(launch_empty(stream));
    struct thread *blocked = thread_start(launch_on, stream);
    assert_true(thread_blocks(blocked));
    assert_eventually(stats_now().operations_queued == 1);
    gate_open(gate);
    assert_ok(thread_join(blocked));
    assert_eventually(stats_now().operations_queued == 0);
}

TEST(the_owner_is_busy_while_it_runs_a_closure_and_not_while_it_sleeps)
{
    struct gate *gate = gate_owner();
    uint64_t start = now_ns(), before = stats_now().owner_busy_ns;
    cuexec_future *behind = cuexec_future_new(fx.runtime, do_nothing, NULL);
    assert_status(cuexec_future_wait_for(behind, WATCHDOG), CUEXEC_PENDING);
    gate_open(gate);
    assert_ok(cuexec_future_await(behind));
    assert_eventually(stats_now().owner_busy_ns >= before + WATCHDOG);

    struct promise never = promise_new();
    uint64_t busy;
    do {
        busy = stats_now().owner_busy_ns;
        assert_pending(never.future);
        assert_true(now_ns() - start < 15 * SECOND);
    } while (stats_now().owner_busy_ns != busy);
}

TEST(the_owners_busy_time_never_falls)
{
    uint64_t last = 0;
    for (int round = 0; round < 20000; round++) {
        cuexec_future *future = cuexec_future_new(fx.runtime, do_nothing, NULL);
        cuexec_future_poll(future);
        for (int look = 0; look < 8; look++) {
            uint64_t busy = stats_now().owner_busy_ns;
            assert_true(busy >= last);
            last = busy;
        }
        assert_ok(cuexec_future_await(future));
    }
}

TEST(the_figures_count_device_and_pinned_bytes_even_while_the_owner_is_stuck)
{
    cuexec_buffer *buffer = device_buffer(fx.stream, MIB), *pinned = pinned_buffer(2 * MIB);
    struct gate *gate = gate_owner();
    assert_int_equal(stats_now().device_bytes, MIB);
    assert_true(stats_now().pinned_bytes >= 2 * MIB);
    gate_open(gate);

    gate = gate_stream(fx.stream);
    buffer_free(buffer);
    buffer_free(pinned);
    assert_ok(await_flush(fx.stream));
    assert_int_equal(stats_now().device_bytes, MIB);
    assert_true(stats_now().pinned_bytes >= 2 * MIB);
    gate_open(gate);
    assert_ok(await_trim(0));
    assert_int_equal(stats_now().device_bytes, 0);
    assert_int_equal(stats_now().pinned_bytes, 0);
}
