/* Cached closures: when they run, what their cache holds, and the checking mode. */
#include "support/support.h"

enum {
    ROUNDS = 6,
};

/* The owner's, and read after a sync. */
static size_t runs;
static uint64_t hidden;

static cuexec_status append_entry(void *native, void *arg)
{
    const struct journal_entry *entry = arg;
    runs++;
    return native_append(native, entry->journal, entry->value + hidden);
}

static cuexec_status append_twice(void *native, void *arg)
{
    cuexec_status status = append_entry(native, arg);
    return status == CUEXEC_OK ? append_entry(native, arg) : status;
}

static cuexec_status enqueue_nothing(void *native, void *arg)
{
    (void)native;
    (void)arg;
    runs++;
    return CUEXEC_OK;
}

static void submit(cuexec_stream *stream, struct journal *journal, uint64_t value)
{
    assert_ok(cuexec_stream_call_cached(stream, append_entry,
                                        &(struct journal_entry){journal, value},
                                        sizeof(struct journal_entry)));
}

static struct journal *begin(size_t capacity)
{
    runs = hidden = 0;
    return journal_new(capacity);
}

/* On the host device, native_append() enqueues a new pointer each time. */
static cuexec_status append_or_count(void *native, void *arg)
{
    static int counters[2];
    return fx.gpu ? append_entry(native, arg)
                  : cuexec_host_enqueue(native, do_count, &counters[hidden]);
}

TEST(it_runs_once_for_each_context_and_then_shares_a_graph_with_the_kernels_around_it)
{
    struct journal *journal = begin(4);
    cuexec_stats before;
    for (int round = 0; round < ROUNDS; round++) {
        journal->count = 0;
        before = stats_now();
        struct gate *gate = gate_owner();
        assert_ok(append(fx.stream, journal, 0));
        submit(fx.stream, journal, 1);
        submit(fx.stream, journal, 2);
        assert_ok(append(fx.stream, journal, 3));
        cuexec_future *sync = cuexec_stream_sync(fx.stream);
        gate_open(gate);
        assert_ok(cuexec_future_await(sync));
        assert_journal_counts_to(journal, 4);
    }
    assert_int_equal(runs, 2);
    assert_int_equal(stats_now().graphs_launched - before.graphs_launched, 1);
    assert_int_equal(stats_now().graph_operations - before.graph_operations, 4);
}

TEST(the_function_and_the_stream_count_as_well_as_the_bytes)
{
    struct journal *journal = begin(4);
    cuexec_stream *other = stream_named("other");
    submit(fx.stream, journal, 7);
    assert_ok(cuexec_stream_call_cached(fx.stream, append_twice,
                                        &(struct journal_entry){journal, 7},
                                        sizeof(struct journal_entry)));
    assert_ok(await_sync(fx.stream));
    submit(other, journal, 7);
    assert_ok(await_sync(other));
    assert_journal(journal, 7, 7, 7, 7);
    assert_int_equal(runs, 4);
}

TEST(one_that_enqueues_nothing_keeps_the_order_of_its_neighbours)
{
    struct journal *journal = begin((size_t)2 * ROUNDS);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        struct gate *gate = gate_owner();
        assert_ok(append(fx.stream, journal, 2 * round));
        assert_ok(cuexec_stream_call_cached(fx.stream, enqueue_nothing, NULL, 0));
        assert_ok(append(fx.stream, journal, 2 * round + 1));
        gate_open(gate);
        assert_ok(await_sync(fx.stream));
    }
    assert_journal_counts_to(journal, (size_t)2 * ROUNDS);
}

TEST(after_forgetting_it_runs_again_and_the_future_covers_the_work_before)
{
    struct journal *journal = begin(3);
    submit(fx.stream, journal, 0);
    assert_ok(await_sync(fx.stream));
    struct gate *gate = gate_stream(fx.stream);
    submit(fx.stream, journal, 0);
    cuexec_future *forgotten = cuexec_stream_forget_cached(fx.stream);
    assert_pending(forgotten);
    gate_open(gate);
    assert_ok(cuexec_future_await(forgotten));
    assert_journal(journal, 0, 0);
    hidden = 5;
    submit(fx.stream, journal, 0);
    assert_ok(await_sync(fx.stream));
    assert_journal(journal, 0, 0, 5);
}

TEST(the_cache_is_bounded_and_contexts_past_the_bound_still_run)
{
    const size_t count = (size_t)2 * CUEXEC_STREAM_MAX_CACHED;
    struct journal *journal = begin(count);
    spy_install();
    for (int round = 0; round < 2; round++) {
        journal->count = 0;
        for (size_t i = 0; i < count; i++)
            submit(fx.stream, journal, i);
        assert_ok(await_sync(fx.stream));
        assert_journal_counts_to(journal, count);
        assert_int_equal(spy_calls(SPY_capture_end) - spy_calls(SPY_graph_free),
                         CUEXEC_STREAM_MAX_CACHED);
    }
    stream_destroy(fx.stream);
    assert_eventually(spy_calls(SPY_capture_end) == spy_calls(SPY_graph_free));
}

TEST(one_that_gets_no_chain_keeps_an_instance_of_its_own)
{
    struct journal *journal = begin(64);
    spy_install();
    spy_fail(SPY_chain_new, 0, FOR_GOOD);
    for (size_t i = 0; i < journal->capacity; i++) {
        submit(fx.stream, journal, 3);
        assert_ok(await_sync(fx.stream));
    }
    assert_int_equal(journal->count, journal->capacity);
    assert_true(spy_calls(SPY_instance_free) < journal->capacity / 4);
}

TEST(one_that_fails_marks_its_stream_and_is_not_cached)
{
    spy_install();
    for (int round = 0; round < 2; round++) {
        assert_ok(cuexec_stream_call_cached(fx.stream, on_stream_fail, NULL, 0));
        assert_own_failure(await_sync(fx.stream));
        assert_ok(cuexec_stream_recover(fx.stream));
    }
    assert_int_equal(spy_calls(SPY_instance_launch), 0);
}

TEST(it_runs_each_time_without_fusion_and_on_a_shared_handle)
{
    for (int shared = 0; shared < 2; shared++) {
        if (shared) {
            fixture_start(fixture_options());
            native_of(fx.stream);
        } else {
            fixture_start_unfused();
        }
        struct journal *journal = begin(2);
        submit(fx.stream, journal, 4);
        submit(fx.stream, journal, 4);
        assert_ok(await_sync(fx.stream));
        assert_journal(journal, 4, 4);
        assert_int_equal(runs, 2);
    }
}

TEST(the_checking_mode_passes_a_pure_one_and_names_one_that_depends_on_more_than_its_context)
{
    fixture_start_checking();
    const struct journal_entry entry = {begin(3), 1};
    const char *before = cuexec_label("scaler");
    for (int round = 0; round < 3; round++) {
        assert_ok(await_sync(fx.stream));
        hidden = round == 2;
        assert_ok(cuexec_stream_call_cached(fx.stream, append_or_count, &entry, sizeof entry));
    }
    cuexec_label(before);
    assert_invalid(await_sync(fx.stream), "\"scaler\"");
    assert_int_equal(entry.journal->count, fx.gpu ? 2 : 0);
}

TEST(null_arguments_are_refused)
{
    assert_refused_on_stream(cuexec_stream_call_cached(fx.stream, NULL, NULL, 0), "fn");
    assert_refused_on_stream(cuexec_stream_call_cached(fx.stream, append_entry, NULL, 1),
                             "context");
    assert_invalid(cuexec_stream_call_cached(NULL, append_entry, NULL, 0), "stream");
    assert_future_invalid(cuexec_stream_forget_cached(NULL), "stream");
}
