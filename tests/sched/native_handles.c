/* Sharing a stream with other code through its native handle, in both directions. */
#include "support/support.h"

struct foreign {
    void *native;
    struct journal *journal;
    uint64_t value;
};

static cuexec_status append_natively(void *arg)
{
    const struct foreign *work = arg;
    return native_append(work->native, work->journal, work->value);
}

static cuexec_future *submit_natively(void *native, struct journal *journal, uint64_t value)
{
    struct foreign work = {native, journal, value};
    return cuexec_future_new_copy(fx.runtime, append_natively, &work, sizeof work, NULL);
}

static cuexec_status note_handle(void *native, void *out)
{
    *(void **)out = native;
    return CUEXEC_OK;
}

TEST(a_stream_has_a_handle_of_its_own_which_its_closures_get)
{
    void *lent = NULL;
    assert_ok(await_stream_call(fx.stream, note_handle, &lent));
    assert_non_null(lent);
    assert_ptr_equal(native_of(fx.stream), lent);
    assert_ptr_not_equal(native_of(stream_named("other")), lent);
}

static void interleave_plain_closures(cuexec_stream *stream)
{
    void *native = native_of(stream);
    struct journal *journal = journal_new(200);
    struct gate *gate = gate_owner();
    for (uint64_t i = 0; i < 200; i += 10) {
        assert_ok(append_range(stream, journal, i, i + 9));
        cuexec_future_detach(submit_natively(native, journal, i + 9));
    }
    gate_open(gate);
    assert_ok(await_sync(stream));
    assert_journal_counts_to(journal, 200);
}

TEST(a_plain_closure_that_uses_the_handle_is_in_order_with_the_streams_work)
{
    interleave_plain_closures(fx.stream);
}

TEST(a_plain_closure_is_in_order_on_a_wrapped_stream_too)
{
    interleave_plain_closures(stream_around(native_of(fx.stream)));
}

TEST(a_backlog_reaches_the_driver_before_a_plain_closure_uses_the_handle, UNINSTRUMENTED)
{
    fixture_start_unfused();
    void *native = native_of(fx.stream);
    struct journal *journal = journal_new(301);
    struct gate *gate = gate_stream(fx.stream);
    assert_ok(append_range(fx.stream, journal, 0, 300));
    assert_ok(cuexec_future_await(submit_natively(native, journal, 300)));
    gate_open(gate);
    assert_ok(await_sync(fx.stream));
    assert_journal_counts_to(journal, 301);
}

enum {
    LONG_BACKLOG = 300,
};

/* Has `stream` wait for a chain of `depth` streams with long backlogs, the first of them gated. */
static struct gate *wait_for_backlogs(cuexec_stream *stream, int depth)
{
    cuexec_stream *ahead = stream_named(NULL);
    struct gate *gate = gate_stream(ahead);
    while (depth--) {
        cuexec_stream *behind = depth ? stream_named(NULL) : stream;
        assert_ok(append_range(ahead, journal_new(LONG_BACKLOG), 0, LONG_BACKLOG));
        assert_ok(cuexec_stream_wait_stream(behind, ahead, 0));
        ahead = behind;
    }
    return gate;
}

static cuexec_status take_the_handle_and_append(void *journal)
{
    return native_append(native_of(fx.stream), journal, 1);
}

TEST(a_plain_closure_stays_behind_work_that_waits_for_the_backlogs_of_other_streams, UNINSTRUMENTED)
{
    for (int variant = 0; variant < 4; variant++) {
        fixture_start_unfused();
        struct journal *journal = journal_new(2);
        if (variant % 2)
            native_of(fx.stream);
        struct gate *gate = wait_for_backlogs(fx.stream, 1 + variant / 2);
        assert_ok(append(fx.stream, journal, 0));
        assert_ok(await_call(take_the_handle_and_append, journal));
        gate_open(gate);
        assert_ok(await_sync(fx.stream));
        assert_journal_counts_to(journal, 2);
    }
}

TEST(a_sync_covers_what_a_plain_closure_enqueued_on_an_idle_stream)
{
    void *native = native_of(fx.stream);
    struct journal *journal = journal_new(200);
    for (uint64_t i = 0; i < 200; i++) {
        cuexec_future_detach(submit_natively(native, journal, i));
        assert_ok(await_sync(fx.stream));
        assert_journal_counts_to(journal, i + 1);
    }
}

TEST(another_thread_is_in_order_once_it_has_awaited_a_flush)
{
    void *native = native_of(fx.stream);
    struct journal *journal = journal_new(1000);
    for (uint64_t i = 0; i < 1000; i += 250) {
        assert_ok(append_range(fx.stream, journal, i, i + 249));
        assert_ok(await_flush(fx.stream));
        assert_ok(native_append(native, journal, i + 249));
    }
    assert_ok(await_sync(fx.stream));
    assert_journal_counts_to(journal, 1000);
}

TEST(a_sync_of_a_wrapped_stream_covers_its_owners_work)
{
    cuexec_stream *wrapper = stream_around(native_of(fx.stream));
    assert_ok(await_sync(wrapper));
    assert_gate_holds(gate_stream(fx.stream), wrapper);
}

TEST(destroying_a_wrapper_leaves_the_stream_to_its_owner)
{
    struct journal *journal = journal_new(20);
    cuexec_stream *wrapper = stream_around(native_of(fx.stream));
    assert_ptr_equal(native_of(wrapper), native_of(fx.stream));
    assert_ok(append_range(wrapper, journal, 0, 10));
    cuexec_future *sync = cuexec_stream_sync(wrapper);
    stream_destroy(wrapper);
    assert_ok(cuexec_future_await(sync));
    assert_ok(append_range(fx.stream, journal, 10, 20));
    assert_ok(await_sync(fx.stream));
    assert_journal_counts_to(journal, 20);
}

TEST(wrapping_null_gives_the_one_legacy_stream)
{
    cuexec_stream *wrappers[] = {stream_around(NULL), stream_around(NULL)};
    struct journal *journal = journal_new(100);
    for (uint64_t i = 0; i < 100; i += 5) {
        assert_ok(append_range(wrappers[i % 2], journal, i, i + 5));
        assert_ok(await_flush(wrappers[i % 2]));
    }
    assert_ok(await_sync(wrappers[0]));
    assert_journal_counts_to(journal, 100);
}

TEST(our_streams_do_not_wait_for_the_legacy_stream)
{
    struct gate *gate = gate_stream(stream_around(NULL));
    assert_ok(launch_empty(fx.stream));
    assert_ok(await_sync(fx.stream));
    gate_open(gate);
}

TEST(the_host_devices_legacy_stream_has_a_handle_that_is_not_null, ONLY_HOST)
{
    assert_non_null(native_of(stream_around(NULL)));
}

TEST(the_host_device_wraps_only_its_own_streams, ONLY_HOST)
{
    cuexec_stream *wrapper;
    assert_invalid(cuexec_stream_wrap(other_runtime(), native_of(fx.stream), NULL, &wrapper),
                   "stream");
    assert_invalid(cuexec_stream_wrap(fx.runtime, counter_new(), NULL, &wrapper), "stream");
}

struct late_taker {
    struct gate *gate;
    struct journal *journal;
    uint64_t value;
};

static cuexec_status take_the_handle_after_the_gate(void *arg)
{
    const struct late_taker *taker = arg;
    void *native = NULL;
    cuexec_status status = gate_pass(taker->gate);
    if (status == CUEXEC_OK)
        status = cuexec_stream_native(fx.stream, &native);
    return status == CUEXEC_OK ? native_append(native, taker->journal, taker->value) : status;
}

TEST(a_closure_is_in_order_though_another_thread_first_takes_the_handle_while_it_runs,
     UNINSTRUMENTED)
{
    cuexec_runtime_options options = fixture_options();
    options.flags |= CUEXEC_RUNTIME_NO_FUSION;
    fixture_start(options);
    struct late_taker taker = {gate_new(), journal_new(601), 600};
    struct gate *device = gate_stream(fx.stream);
    assert_ok(append_range(fx.stream, taker.journal, 0, 600));
    cuexec_future *closure = cuexec_future_new(fx.runtime, take_the_handle_after_the_gate, &taker);
    gate_await_arrival(taker.gate);
    assert_true(stats_now().launches_single < 600);
    assert_non_null(native_of(fx.stream));
    gate_open(taker.gate);
    assert_ok(cuexec_future_await(closure));
    gate_open(device);
    assert_ok(await_sync(fx.stream));
    assert_journal_counts_to(taker.journal, 601);
}

static cuexec_status take_the_handle(void *stream)
{
    void *native;
    return cuexec_stream_native(stream, &native);
}

static cuexec_status drop_from_stream(void *native, void *future)
{
    (void)native;
    return cuexec_future_drop(*(cuexec_future **)future);
}

TEST(a_stream_closure_that_runs_inside_a_plain_one_cannot_wait_for_it, UNINSTRUMENTED)
{
    cuexec_runtime_options options = fixture_options();
    options.flags |= CUEXEC_RUNTIME_NO_FUSION;
    fixture_start(options);
    struct gate *device = gate_stream(fx.stream);
    struct gate *owner = gate_owner();
    assert_ok(append_range(fx.stream, journal_new(600), 0, 600));
    cuexec_future *outer = NULL;
    cuexec_future *inner = cuexec_stream_call(fx.stream, drop_from_stream, &outer);
    outer = cuexec_future_new(fx.runtime, take_the_handle, fx.stream);
    gate_open(owner);
    assert_status(cuexec_future_await(inner), CUEXEC_E_DEADLOCK);
    assert_logged(CUEXEC_LOG_ERROR, "detached");
    gate_open(device);
}

TEST(destroying_the_runtime_waits_for_what_a_closure_put_on_a_handle)
{
    struct journal *journal = journal_new(1);
    struct gate *gate = gate_stream(fx.stream);
    assert_ok(await_flush(fx.stream));
    assert_ok(cuexec_future_await(submit_natively(native_of(fx.stream), journal, 1)));
    struct thread *stopper = fixture_begin_stopping();
    gate_open(gate);
    assert_ok(thread_join(stopper));
    assert_journal(journal, 1);
}

/* Holds the owner in a turn of another stream. */
static struct gate *gate_a_turn(cuexec_stream *other)
{
    struct gate *gate = gate_new();
    cuexec_future_detach(cuexec_stream_call(other, on_stream_pass, gate));
    return gate;
}

TEST(a_plain_closure_follows_a_backlog_whose_handle_is_taken_while_it_waits_to_start,
     UNINSTRUMENTED)
{
    enum {
        THROTTLED = 300
    };
    fixture_start_unfused();
    cuexec_stream *other = stream_named("other");
    static struct foreign work;
    work = (struct foreign){NULL, journal_new(THROTTLED + 1), THROTTLED};
    struct gate *device = gate_stream(fx.stream);
    assert_ok(append_range(fx.stream, work.journal, 0, THROTTLED));
    struct gate *owner = gate_owner(), *turn = gate_a_turn(other);
    cuexec_future *closure = cuexec_future_new(fx.runtime, append_natively, &work);
    gate_open(owner);
    gate_await_arrival(turn);
    work.native = native_of(fx.stream);
    gate_open(turn);
    assert_ok(cuexec_future_await(closure));
    gate_open(device);
    assert_ok(await_sync(fx.stream));
    assert_journal_counts_to(work.journal, THROTTLED + 1);
}

static cuexec_status end_capture_elsewhere(void *arg)
{
    (void)arg;
    spy_fail(SPY_stream_check, 0, 0);
    return CUEXEC_OK;
}

TEST(and_one_that_somebody_elses_capture_has_stalled_until_just_now)
{
    spy_install();
    void *native = native_of(fx.stream);
    struct journal *journal = journal_new(2);
    cuexec_event *event = event_with(0);
    assert_ok(await_call(do_nothing, NULL));
    spy_fail(SPY_stream_check, 0, FOR_GOOD);
    assert_ok(cuexec_stream_record(fx.stream, event));
    assert_ok(append(fx.stream, journal, 0));
    struct gate *owner = gate_owner();
    cuexec_future_detach(cuexec_future_new(fx.runtime, end_capture_elsewhere, NULL));
    cuexec_future *closure = submit_natively(native, journal, 1);
    gate_open(owner);
    assert_ok(cuexec_future_await(closure));
    assert_ok(await_sync(fx.stream));
    assert_journal_counts_to(journal, 2);
}

TEST(also_if_that_capture_ends_while_the_closure_waits_to_start)
{
    spy_install();
    void *native = native_of(fx.stream);
    cuexec_stream *other = stream_named("other");
    struct journal *journal = journal_new(2);
    cuexec_event *event = event_with(0);
    struct gate *owner = gate_owner();
    spy_fail(SPY_stream_check, 0, FOR_GOOD);
    assert_ok(cuexec_stream_record(fx.stream, event));
    assert_ok(append(fx.stream, journal, 0));
    struct gate *turn = gate_a_turn(other);
    cuexec_future *closure = submit_natively(native, journal, 1);
    gate_open(owner);
    gate_await_arrival(turn);
    spy_fail(SPY_stream_check, 0, 0);
    gate_open(turn);
    assert_ok(cuexec_future_await(closure));
    assert_ok(await_sync(fx.stream));
    assert_journal_counts_to(journal, 2);
}

/* Nearly fills the driver's queues behind a gate, so that a wait for an event waits on the host. */
static struct gate *spend_budget(void)
{
    cuexec_stream *flood = stream_named("flood");
    native_of(flood);
    struct gate *stuck = gate_stream(flood);
    for (int i = 0; i < 890; i++)
        assert_ok(launch_empty(flood));
    assert_ok(await_call(do_nothing, NULL));
    return stuck;
}

TEST(it_follows_a_backlog_that_waits_for_a_stream_whose_wake_up_stands_behind_it, ONLY_HOST)
{
    fixture_start_unfused();
    cuexec_stream *first = stream_named("first"), *middle = stream_named("middle"),
                  *other = stream_named("other");
    struct journal *journal = journal_new(2);
    void *native = native_of(fx.stream);
    struct gate *cause = gate_stream(first);
    cuexec_event *event = event_behind(first);
    struct gate *stuck = spend_budget();

    struct gate *owner = gate_owner();
    assert_ok(cuexec_stream_wait_event(middle, event, 0));
    assert_ok(cuexec_stream_wait_stream(fx.stream, middle, 0));
    assert_ok(append(fx.stream, journal, 0));
    struct gate *turn = gate_a_turn(other);
    cuexec_future *closure = submit_natively(native, journal, 1);
    gate_open(owner);
    gate_await_arrival(turn);
    gate_open(cause);
    assert_ok(await_event(event));
    gate_open(turn);
    assert_ok(cuexec_future_await(closure));
    gate_open(stuck);
    assert_ok(await_sync(fx.stream));
    assert_journal_counts_to(journal, 2);
}

TEST(such_a_wake_up_does_not_keep_urgent_work_behind_a_plain_closure, ONLY_HOST)
{
    fixture_start_unfused();
    cuexec_stream *urgent = stream_at(-1);
    struct gate *cause = gate_stream(fx.stream);
    cuexec_event *event = event_behind(fx.stream);
    struct gate *stuck = spend_budget();
    assert_ok(cuexec_stream_wait_event(urgent, event, 0));

    struct gate *owner = gate_owner(), *slow = gate_new();
    gate_owner_later(slow);
    cuexec_future *call = cuexec_stream_call(urgent, on_stream_count, counter_new());
    /* Wakers are called after the listeners that came before them. */
    cuexec_future *reached = cuexec_event_sync(event);
    cuexec_waker *waker;
    struct gate *woken = gate_new();
    assert_ok(cuexec_waker_new(reached, wake_pass, woken, &waker));
    gate_open(cause);
    gate_await_arrival(woken);
    gate_open(woken);
    assert_ok(cuexec_waker_destroy(waker));
    assert_ok(cuexec_future_await(reached));
    gate_open(owner);
    cuexec_status status = cuexec_future_wait_for(call, 5 * SECOND);
    gate_open(slow);
    gate_open(stuck);
    assert_ok(cuexec_future_await(call));
    assert_ok(status);
}
