/* The statistics say how much went to the driver, in how many graphs, and what ended those. */
#include "support/support.h"

enum {
    RUN = 4,
    ROUNDS_TO_LEARN = 12,
};

/* What the last of several equal rounds added to the statistics. In each, `length` launches and
 * whatever `then` submits pile up, and a sync follows. */
static cuexec_stats last_round_of(unsigned length, void (*then)(void))
{
    cuexec_stats before;
    uint64_t fewest_calls = UINT64_MAX;
    for (int round = 0; round < ROUNDS_TO_LEARN; round++) {
        before = stats_now();
        struct gate *gate = gate_owner();
        for (unsigned i = 0; i < length; i++)
            assert_ok(launch_empty(fx.stream));
        if (then)
            then();
        cuexec_future *sync = cuexec_stream_sync(fx.stream);
        gate_open(gate);
        assert_ok(cuexec_future_await(sync));
        uint64_t calls = stats_now().driver_calls - before.driver_calls;
        fewest_calls = calls < fewest_calls ? calls : fewest_calls;
    }
    cuexec_stats added = stats_now();
    /* The library's periodic synchronization adds to any round that it falls into. */
    added.driver_calls = fewest_calls;
#define SUBTRACT(field) added.field -= before.field
    SUBTRACT(graphs_launched);
    SUBTRACT(graph_operations);
    SUBTRACT(graphs_ended_by_sync);
    SUBTRACT(graphs_ended_by_copy);
    SUBTRACT(graphs_ended_by_closure);
    SUBTRACT(graphs_ended_by_other);
    SUBTRACT(graphs_ended_by_limit);
    SUBTRACT(graphs_ended_by_cache);
    return added;
}

/* The periodic calls may fall into every round: for a while on a busy machine, and always on an
 * instrumented GPU. */
static void assert_calls_per_round(uint64_t least, uint64_t most)
{
    uint64_t calls;
    most += test_is_instrumented() ? 4 : 0;
    assert_eventually((calls = last_round_of(RUN, NULL).driver_calls) <= most);
    assert_true(calls >= least);
}

TEST(a_request_that_repeats_is_one_graph_which_its_sync_ends)
{
    cuexec_stats added = last_round_of(RUN, NULL);
    assert_int_equal(added.graphs_launched, 1);
    assert_int_equal(added.graph_operations, RUN);
    assert_int_equal(added.graphs_ended_by_sync, 1);
    assert_calls_per_round(1, 2);
}

TEST(without_batching_each_launch_is_a_driver_call_and_there_is_no_graph)
{
    fixture_start_unfused();
    cuexec_stats added = last_round_of(RUN, NULL);
    assert_int_equal(added.graphs_launched, 0);
    assert_calls_per_round(RUN + 1, RUN + 1);
}

static void submit_closure(void)
{
    cuexec_future_detach(cuexec_stream_call(fx.stream, on_stream_count, counter_new()));
}

static void submit_sleep(void)
{
    assert_ok(cuexec_stream_sleep(fx.stream, 0));
}

static cuexec_buffer *target;

static void submit_upload(void)
{
    cuexec_future_detach(upload(fx.stream, target, zeros_new(STAGED_COPY)));
}

TEST(a_graph_is_blamed_on_the_operation_that_could_not_join_it)
{
    target = device_buffer(fx.stream, STAGED_COPY);
    assert_int_equal(last_round_of(RUN, submit_closure).graphs_ended_by_closure, 1);
    assert_int_equal(last_round_of(RUN, submit_upload).graphs_ended_by_copy, 1);
    assert_int_equal(last_round_of(RUN, submit_sleep).graphs_ended_by_other, 1);
}

TEST(a_long_run_is_cut_at_the_limit_and_to_fit_the_cache)
{
    cuexec_stats added = last_round_of(8 + 24 + 64 + 19, NULL);
    assert_int_equal(added.graph_operations, 8 + 24 + 64 + 19);
    assert_int_equal(added.graphs_ended_by_limit, 3);
    assert_int_equal(added.graphs_ended_by_sync, 1);
    assert_int_equal(added.graphs_ended_by_cache, added.graphs_launched - 4);
}

TEST(a_lone_launch_is_a_graph_of_one_which_a_pause_ends)
{
    last_round_of(1, NULL);
    cuexec_stats before = stats_now();
    assert_ok(launch_empty(fx.stream));
    assert_eventually(stats_now().graphs_ended_by_pause == before.graphs_ended_by_pause + 1);
    assert_int_equal(stats_now().graph_operations, before.graph_operations + 1);
}

static void submit_capturable_closures(void)
{
    for (int i = 0; i < RUN; i++)
        cuexec_future_detach(
            cuexec_stream_call_capturable(fx.stream, on_stream_count, counter_new()));
}

TEST(a_batch_of_capturable_closures_counts_as_a_graph)
{
    cuexec_stats added = last_round_of(0, submit_capturable_closures);
    assert_int_equal(added.graphs_ended_by_sync, 1);
    assert_int_equal(added.graph_operations, RUN);
}
