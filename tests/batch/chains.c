/* Launches that have piled up go out as one, and nothing but the statistics shows it. */
#include "batch/sightings.h"
#include "sched/scheduler.h"
#include "support/support.h"

enum {
    BATCH = 8,
    ROUNDS_TO_LEARN = 6,
};

/* A stream, what it wrote and what it should have written. */
struct test_lane {
    cuexec_stream *stream;
    struct journal *journal, *model;
};

static struct test_lane lane_on(cuexec_stream *stream)
{
    return (struct test_lane){stream, journal_new(16384), journal_new(16384)};
}

/* Every launch has a value and a shape that differ from those before. */
static void submit(struct test_lane lane, enum kernel_id id)
{
    unsigned n = (unsigned)lane.model->count;
    cuexec_launch_options shape = shape_of(1 + n % 3, 1 + n % 67);
    shape.shared_bytes = (size_t)n % 5 * 256;
    assert_ok(launch(lane.stream, id, shape, lane.journal, n));
    launch_in_model(id, shape, lane.model, n);
}

/* The bits of `pattern` choose the kernels. */
static void pile_up(struct test_lane lane, unsigned count, unsigned pattern)
{
    struct gate *gate = gate_owner();
    for (unsigned i = 0; i < count; i++)
        submit(lane, pattern >> i % 8 & 1 ? K_APPEND : K_STAMP);
    gate_open(gate);
}

static void verify(struct test_lane lane)
{
    assert_ok(await_sync(lane.stream));
    assert_journals_equal(lane.journal, lane.model);
}

static void repeat(struct test_lane lane, unsigned count, unsigned pattern)
{
    for (int round = 0; round < ROUNDS_TO_LEARN; round++) {
        pile_up(lane, count, pattern);
        verify(lane);
    }
}

/* Returns a lane whose batches of BATCH launches of K_STAMP are being fused, under the spy. */
static struct test_lane warm_lane(void)
{
    spy_install();
    struct test_lane lane = lane_on(fx.stream);
    repeat(lane, BATCH, 0);
    assert_true(stats_now().launches_fused >= BATCH);
    return lane;
}

TEST(a_batch_that_was_seen_before_goes_out_in_one_call_with_its_own_arguments_and_shapes)
{
    struct test_lane lane = warm_lane();
    size_t chains = spy_calls(SPY_chain_launch);
    size_t singles = spy_calls(SPY_launch);
    repeat(lane, BATCH, 0);
    assert_int_equal(spy_calls(SPY_chain_launch) - chains, ROUNDS_TO_LEARN);
    assert_int_equal(spy_calls(SPY_launch), singles);
    assert_int_equal(stats_now().launches_single, singles);
    assert_int_equal(stats_now().launches_fused, lane.model->count - singles);
}

TEST(batches_of_any_length_and_mixture_give_the_results_of_single_launches)
{
    struct test_lane lane = lane_on(fx.stream);
    unsigned lengths[] = {1, 2, 3, 7, 31, 63, 64, 65, 129, 500};
    for (unsigned i = 0; i < COUNT(lengths); i++)
        repeat(lane, lengths[i], 37 * i);
    assert_true(stats_now().launches_fused > 0);
}

TEST(an_option_turns_fusion_off)
{
    fixture_start_unfused();
    spy_install();
    repeat(lane_on(fx.stream), BATCH, 0);
    assert_int_equal(spy_calls(SPY_chain_new), 0);
    assert_int_equal(stats_now().launches_fused, 0);
    assert_int_equal(stats_now().launches_single, ROUNDS_TO_LEARN * BATCH);
}

static uint64_t launches_issued(void)
{
    cuexec_stats stats = stats_now();
    return stats.launches_fused + stats.launches_single;
}

TEST(a_launch_does_not_wait_for_its_batch_to_fill)
{
    struct test_lane lane = warm_lane();
    submit(lane, K_STAMP);
    assert_eventually(launches_issued() == lane.model->count);
    verify(lane);
}

TEST(reusing_a_chain_leaves_its_launches_in_flight_as_they_were)
{
    struct test_lane lane = warm_lane();
    uint64_t fused = stats_now().launches_fused;
    struct gate *gate = gate_stream(lane.stream);
    for (int round = 0; round < 4; round++) {
        pile_up(lane, BATCH, 0);
        assert_ok(await_flush(lane.stream));
    }
    assert_int_equal(stats_now().launches_fused - fused, 4 * BATCH);
    gate_open(gate);
    verify(lane);
}

TEST(a_chain_that_is_stuck_on_one_stream_does_not_hold_the_same_kernels_on_another)
{
    struct test_lane stuck = warm_lane();
    struct test_lane other = lane_on(stream_named("other"));
    struct gate *gate = gate_stream(stuck.stream);
    pile_up(stuck, BATCH, 0);
    assert_ok(await_flush(stuck.stream));
    repeat(other, BATCH, 0);
    gate_open(gate);
    verify(stuck);
}

TEST(a_cluster_launch_in_a_batch_does_not_lend_its_shape_to_the_others)
{
    if (!have_clusters())
        skip();
    struct test_lane lane = warm_lane();
    cuexec_launch_options shape = shape_of(4, 1);
    shape.cluster = (cuexec_dim3){2, 1, 1};
    for (unsigned round = 0; round < 4 * BATCH; round++) {
        struct gate *gate = gate_owner();
        for (unsigned i = 0; i < BATCH; i++) {
            if (i != round % BATCH) {
                submit(lane, K_STAMP);
                continue;
            }
            assert_ok(launch(lane.stream, K_STAMP, shape, lane.journal, round));
            launch_in_model(K_STAMP, shape, lane.model, round);
        }
        gate_open(gate);
        verify(lane);
    }
}

TEST(after_a_refused_patch_the_batch_goes_out_singly)
{
    for (size_t refused = 0; refused < BATCH; refused += BATCH - 1) {
        spy_forget();
        fixture_start(fixture_options());
        struct test_lane lane = warm_lane();
        uint64_t singles = stats_now().launches_single;
        spy_fail(SPY_chain_patch, refused, 1);
        pile_up(lane, BATCH, 0);
        verify(lane);
        assert_int_equal(spy_failures(SPY_chain_patch), 1);
        assert_int_equal(stats_now().launches_single - singles, BATCH);
        repeat(lane, BATCH, 0);
        fixture_stop();
    }
}

TEST(launches_go_out_singly_where_no_chain_can_be_built)
{
    spy_install();
    spy_fail(SPY_chain_new, 0, FOR_GOOD);
    repeat(lane_on(fx.stream), BATCH, 0);
    assert_true(spy_failures(SPY_chain_new) > 0);
    assert_int_equal(stats_now().launches_fused, 0);
}

TEST(a_chain_that_cannot_be_launched_goes_out_singly)
{
    struct test_lane lane = warm_lane();
    spy_fail(SPY_chain_launch, 0, 1);
    repeat(lane, BATCH, 0);
    assert_int_equal(spy_failures(SPY_chain_launch), 1);
}

TEST(a_launch_that_is_refused_within_a_batch_stops_the_stream_exactly_there)
{
    struct test_lane lane = warm_lane();
    spy_fail(SPY_chain_patch, 5, 1);
    spy_fail(SPY_launch, 5, 1);
    pile_up(lane, BATCH, 0);
    assert_injected(await_sync(lane.stream));
    lane.model->count -= BATCH - 5;
    assert_journals_equal(lane.journal, lane.model);
}

/* Returns a lane whose runtime can keep only a few chains of 32. */
static struct test_lane cramped_lane(void)
{
    cuexec_runtime_options options = fixture_options();
    options.fusion_cache_bytes = 1 << 20;
    fixture_start(options);
    spy_install();
    return lane_on(stream_named("cramped"));
}

static void use_many_sequences(struct test_lane lane)
{
    for (unsigned pattern = 0; pattern < 80; pattern++)
        repeat(lane, 32, pattern);
}

TEST(the_cache_of_chains_is_bounded_and_ends_with_its_runtime)
{
    use_many_sequences(cramped_lane());
    assert_true(spy_calls(SPY_chain_new) > 0);
    assert_true(spy_calls(SPY_chain_new) - spy_calls(SPY_chain_free) <= 16);
    fixture_stop();
    assert_int_equal(spy_calls(SPY_chain_free), spy_calls(SPY_chain_new));
}

TEST(chains_are_built_and_freed_while_another_stream_is_gated, UNINSTRUMENTED)
{
    struct test_lane lane = cramped_lane();
    struct gate *gate = gate_stream(fx.stream);
    use_many_sequences(lane);
    gate_open(gate);
    assert_true(spy_calls(SPY_chain_free) > 0);
}

TEST(more_sequences_than_the_default_cache_keeps_run_while_another_stream_is_gated, UNINSTRUMENTED)
{
    struct test_lane lane = lane_on(stream_named("varied"));
    struct gate *gate = gate_stream(fx.stream);
    for (unsigned pattern = 0; pattern < 256; pattern++)
        repeat(lane, BATCH, pattern);
    gate_open(gate);
    assert_true(stats_now().launches_fused > 0);
}

static cuexec_status count_links(void *out)
{
    *(size_t *)out = fx.runtime->scheduler->cache.batches.nodes;
    return CUEXEC_OK;
}

/* The driver would wait for the gate if it had to find room for more than about 4000 kernels. */
TEST(the_default_cache_keeps_few_long_chains_while_another_stream_is_gated, UNINSTRUMENTED)
{
    enum {
        SEQUENCES = 100,
        LENGTH = 8 + 24 + 64
    };
    struct test_lane lane = lane_on(stream_named("varied"));
    struct gate *gate = gate_stream(fx.stream);
    /* They differ only at their ends, which lie in the third chain, the first of full length. */
    for (unsigned round = 0; round < SEQUENCES * ROUNDS_TO_LEARN; round++) {
        struct gate *owner = gate_owner();
        for (unsigned left = LENGTH; left-- > 0;)
            submit(lane, left < 8 && round / ROUNDS_TO_LEARN >> left & 1 ? K_APPEND : K_STAMP);
        gate_open(owner);
        verify(lane);
        lane.journal->count = lane.model->count = 0;
    }
    gate_open(gate);
    size_t links = 0;
    assert_ok(await_call(count_links, &links));
    assert_in_range(links, 3000, 3584);
}

TEST(a_cache_that_is_too_small_for_one_graph_is_logged)
{
    cuexec_runtime_options options = fixture_options();
    options.fusion_cache_bytes = 256 * KIB;
    fixture_start(options);
    assert_logged(CUEXEC_LOG_WARNING, "fusion is off: fusion_cache_bytes is 262144");
}

TEST(two_sequences_whose_keys_collide_are_both_seen_to_repeat, ONLY_HOST | NO_RUNTIME)
{
    static struct sightings sightings;
    const uint64_t keys[] = {UINT64_C(0x7000000010000), UINT64_C(0x7000000020000)};
    for (int round = 0; round < 3; round++)
        for (size_t i = 0; i < COUNT(keys); i++)
            assert_int_equal(sighting_of(&sightings, keys[i])->misses++, round);
}
