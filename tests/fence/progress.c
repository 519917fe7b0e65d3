/* Draining the streams before a call that waits for all running kernels. */
#include "fence/progress.h"
#include "sched/stream.h"
#include "support/support.h"

static struct drain drain;
static struct gate *in_call;
static cuexec_stream *asker;
static atomic_int calls;

static void begin(void)
{
    spy_install();
    drain = (struct drain){0};
    in_call = gate_new();
    asker = stream_named("asker");
    calls = 0;
}

static void make_call(struct drain *drained)
{
    (void)drained;
    calls++;
    gate_pass(in_call);
}

/* A plain closure would hand the polled fences over by itself. */
static cuexec_status ask_on_stream(void *native, void *arg)
{
    (void)native;
    (void)arg;
    if (!calls)
        cx_drain_ask(&drain, asker->timeline.all, make_call);
    return CUEXEC_OK;
}

static bool ask(void)
{
    cuexec_future *asked = cuexec_stream_call(asker, ask_on_stream, NULL);
    assert_eventually(calls || cuexec_future_poll(asked) == CUEXEC_OK);
    cuexec_future_detach(asked);
    return calls;
}

TEST(a_sync_whose_work_has_ended_does_not_wait_for_the_call)
{
    begin();
    spy_delay_events();
    struct gate *work = gate_stream(fx.stream);
    cuexec_future *sync = cuexec_stream_sync(fx.stream);
    assert_ok(await_flush(fx.stream));
    gate_open(work);
    assert_eventually(ask());
    cuexec_status status = cuexec_future_wait_for(sync, 5 * SECOND);
    gate_open(in_call);
    assert_ok(cuexec_future_await(sync));
    assert_ok(status);
}

static cuexec_status check_timer(void *arg)
{
    (void)arg;
    return timer_is_running(&drain.timer) ? OWN_CODE : CUEXEC_OK;
}

TEST(a_busy_shared_handle_is_asked_twice_at_most_and_a_failed_try_leaves_no_timer, UNINSTRUMENTED)
{
    begin();
    gate_open(in_call);
    struct gate *stuck = gate_new();
    assert_ok(gate_enqueue(native_of(fx.stream), stuck));
    assert_false(ask());
    assert_eventually(spy_calls(SPY_stream_query));
    assert_ok(await_call(check_timer, NULL));
    assert_in_range(spy_calls(SPY_stream_query), 1, 2);
    assert_int_equal(calls, 0);
    gate_open(stuck);
    assert_eventually(ask());
}

TEST(work_on_a_wrapped_handle_is_waited_for_with_or_without_a_fence)
{
    begin();
    gate_open(in_call);
    cuexec_stream *wrapped = stream_around(NULL);
    for (int fenced = 0; fenced < 2; fenced++) {
        struct gate *stuck = gate_stream(wrapped);
        calls = 0;
        if (fenced)
            assert_ok(await_flush(wrapped));
        for (uint64_t end = now_ns() + 30 * MILLISECOND; now_ns() < end;)
            assert_false(ask());
        gate_open(stuck);
        assert_eventually(ask());
    }
}

static bool drains_behind_a_sync(cuexec_stream *stream)
{
    spy_delay_events();
    assert_ok(await_stream_call(stream, on_stream_count, counter_new()));
    cuexec_future *sync = cuexec_stream_sync(stream);
    drain = (struct drain){0};
    ask();
    assert_ok(cuexec_future_await(sync));
    assert_eventually(await_call(check_timer, NULL) == CUEXEC_OK);
    return calls;
}

TEST(a_wrapped_handle_can_finish_behind_a_polled_sync)
{
    begin();
    gate_open(in_call);
    cuexec_stream *wrapped = stream_around(NULL);
    assert_eventually(drains_behind_a_sync(wrapped));
}
