/* A stream that is stuck on the device holds neither the owner thread nor another stream. */
#include "support/support.h"

TEST(a_stream_finishes_while_another_is_gated_with_a_long_backlog)
{
    fixture_start_unfused();
    cuexec_stream *free_stream = stream_named("free");
    struct journal *held = journal_new(3000);
    struct journal *done = journal_new(3000);
    struct gate *gate = gate_stream(fx.stream);
    assert_ok(append_range(fx.stream, held, 0, 3000));
    cuexec_future *sync = cuexec_stream_sync(fx.stream);

    assert_ok(append_range(free_stream, done, 0, 3000));
    assert_ok(await_sync(free_stream));
    assert_journal_counts_to(done, 3000);
    assert_status(cuexec_future_poll(sync), CUEXEC_PENDING);
    gate_open(gate);
    assert_ok(cuexec_future_await(sync));
    assert_journal_counts_to(held, 3000);
}

static void run_a_closure_past_63_gated_streams(void)
{
    cuexec_stream *streams[63];
    struct journal *journals[COUNT(streams)];
    for (size_t i = 0; i < COUNT(streams); i++) {
        streams[i] = stream_named(NULL);
        journals[i] = journal_new(2000);
    }
    struct gate *gate = gate_new();
    for (size_t i = 0; i < COUNT(streams); i++)
        gate_hold(gate, streams[i]);
    for (size_t i = 0; i < COUNT(streams); i++)
        assert_ok(append_range(streams[i], journals[i], 0, 2000));

    assert_ok(await_call(do_nothing, NULL));
    gate_open(gate);
    for (size_t i = 0; i < COUNT(streams); i++) {
        assert_ok(await_sync(streams[i]));
        assert_journal_counts_to(journals[i], 2000);
    }
}

TEST(a_closure_runs_while_63_gated_streams_hold_2000_launches_each, UNINSTRUMENTED)
{
    run_a_closure_past_63_gated_streams();
}

TEST(a_closure_runs_while_63_gated_streams_hold_2000_unfused_launches_each, UNINSTRUMENTED)
{
    fixture_start_unfused();
    run_a_closure_past_63_gated_streams();
}

/* Each of these takes a place in the driver's queue, as a launch does. */
TEST(a_closure_runs_while_a_gated_stream_holds_thousands_of_stream_closures_and_syncs)
{
    struct journal *journal = journal_new(3000);
    struct gate *gate = gate_stream(fx.stream);
    for (uint64_t i = 0; i < 3000; i++) {
        cuexec_future_detach(call_append(fx.stream, journal, i));
        if (i >= 1500)
            cuexec_future_detach(cuexec_stream_sync(fx.stream));
    }
    assert_ok(await_call(do_nothing, NULL));
    gate_open(gate);
    assert_ok(await_sync(fx.stream));
    assert_journal_counts_to(journal, 3000);
}

TEST(a_backlog_drains_with_nobody_waiting_for_it)
{
    fixture_start_unfused();
    struct journal *journal = journal_new(2000);
    struct gate *first = gate_stream(fx.stream);
    assert_ok(append_range(fx.stream, journal, 0, 2000));
    struct gate *last = gate_new();
    cuexec_future_detach(cuexec_stream_call(fx.stream, on_stream_pass, last));
    gate_open(first);
    gate_await_arrival(last);
    gate_open(last);
    assert_ok(await_sync(fx.stream));
    assert_journal_counts_to(journal, 2000);
}

TEST(making_room_that_waits_for_a_kernel_outside_the_runtime_is_named, OWN_PROCESS | UNINSTRUMENTED)
{
    spy_install();
    assert_ok(launch_empty(fx.stream));
    assert_ok(await_sync(fx.stream));
    gate_outside_until_warned("running kernels");
    stream_named("second");
    assert_int_equal(logged(CUEXEC_LOG_WARNING, "make room for more streams and graphs"), 1);
}

/* Returns whether it went out as a graph. */
static bool send_request(cuexec_stream *stream)
{
    uint64_t before = stats_now().graphs_launched;
    struct gate *gate = gate_owner();
    for (int i = 0; i < 8; i++)
        assert_ok(launch_empty(stream));
    cuexec_future *sync = cuexec_stream_sync(stream);
    gate_open(gate);
    assert_ok(cuexec_future_await(sync));
    return stats_now().graphs_launched > before;
}

/* Returns false if the machine was so slow that room was made before that kernel started. */
static bool start_kernel_while_room_is_short(void)
{
    fixture_start(fixture_options());
    spy_install();
    assert_ok(launch_empty(fx.stream));
    struct gate *gate = gate_stream(fx.stream);
    size_t at_first = spy_calls(SPY_reserve);
    cuexec_stream *second = stream_named("made while no room can be reserved");
    gate_open(gate);
    assert_ok(await_sync(fx.stream));
    for (int i = 0; i < 3; i++)
        send_request(second);

    gate = gate_stream(fx.stream);
    size_t before = spy_calls(SPY_reserve);
    assert_ok(cuexec_stream_sleep(second, 30 * MILLISECOND));
    assert_ok(await_sync(second));
    assert_int_equal(spy_calls(SPY_reserve), before);
    gate_open(gate);
    assert_eventually(send_request(second));
    return before == at_first;
}

TEST(room_is_not_made_behind_a_kernel_that_started_after_room_ran_short, UNINSTRUMENTED)
{
    assert_eventually(start_kernel_while_room_is_short());
}

/* A GPU's driver waits for running kernels when a process first has some hundreds of streams. */
TEST(streams_can_be_made_used_and_destroyed_while_another_is_gated, OWN_PROCESS | UNINSTRUMENTED)
{
    stream_named("second, which makes the library reserve room for more");
    cuexec_stream *streams[128];
    cuexec_future *syncs[COUNT(streams)];
    struct gate *gate = gate_stream(fx.stream);
    cuexec_future_detach(cuexec_stream_sync(fx.stream));
    for (size_t i = 0; i < COUNT(streams); i++) {
        streams[i] = stream_named(NULL);
        assert_ok(launch_empty(streams[i]));
        syncs[i] = cuexec_stream_sync(streams[i]);
    }
    for (size_t i = 0; i < COUNT(streams); i++) {
        assert_ok(cuexec_future_await(syncs[i]));
        stream_destroy(streams[i]);
    }
    assert_ok(await_call(do_nothing, NULL));
    gate_open(gate);
}
