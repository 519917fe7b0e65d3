/* While several streams take turns, a kernel patches their chains, and nothing but the count of
 * driver calls shows it. */
#include "ops/kernel.h"
#include "sched/stream.h"
#include "support/support.h"

#include <inttypes.h>

enum {
    LANES = 2,
    CROWD = 24,
    LENGTH = 12,
    LONGEST = 64,
    PILE = 4,
    MOST_ROUNDS = 600,
    SEEDS = 6,
    ROUNDS_PER_SEED = 120,
    CAPACITY = 16384,
};

static struct test_lane {
    cuexec_stream *stream;
    struct journal *journal, *model;
} lanes[LANES];

static struct random draws;

static void open_cold_lanes(unsigned flags)
{
    cuexec_stream_options options = CUEXEC_STREAM_OPTIONS_INIT;
    options.flags = flags;
    spy_install();
    draws = (struct random){random_first_seed()};
    for (size_t i = 0; i < LANES; i++)
        lanes[i] =
            (struct test_lane){stream_with(options), journal_new(CAPACITY), journal_new(CAPACITY)};
}

static void open_lanes(unsigned flags)
{
    open_cold_lanes(flags);
    spy_load_update_kernel();
}

static uint64_t draw(void)
{
    uint64_t high = random_below(&draws, UINT32_MAX);
    return high << 32 | random_below(&draws, UINT32_MAX);
}

static void stamp_one(struct test_lane *lane, cuexec_launch_options shape, uint64_t value)
{
    assert_ok(launch(lane->stream, K_STAMP, shape, lane->journal, value));
    launch_in_model(K_STAMP, shape, lane->model, value);
}

static void stamp_several(struct test_lane *lane, int count)
{
    for (int i = 0; i < count; i++)
        stamp_one(lane, shape_of(1, 1), draw());
}

static void new_values(struct test_lane *lane)
{
    stamp_several(lane, LENGTH);
}

static void a_new_shape_too(struct test_lane *lane)
{
    stamp_several(lane, LENGTH - 1);
    stamp_one(lane, shape_of(1 + random_below(&draws, 100), 1), draw());
}

static void submit(struct test_lane *lane, void (*request)(struct test_lane *))
{
    request(lane);
    cuexec_future_detach(cuexec_stream_sync(lane->stream));
}

static void send_alone(struct test_lane *lane, void (*request)(struct test_lane *))
{
    struct gate *gate = gate_owner();
    submit(lane, request);
    gate_open(gate);
    assert_ok(await_flush(lane->stream));
}

static void verify(struct test_lane *lane)
{
    assert_ok(await_sync(lane->stream));
    assert_journals_equal(lane->journal, lane->model);
    lane->journal->count = lane->model->count = 0;
}

/* Each of the first `count` lanes sends `pile` requests at once. Returns the driver's patches. */
static size_t run_round(size_t count, int pile, void (*request)(struct test_lane *))
{
    size_t before = spy_calls(SPY_chain_patch);
    struct gate *gate = gate_owner();
    for (size_t i = 0; i < count * pile; i++)
        submit(&lanes[i % count], request);
    gate_open(gate);
    for (size_t i = 0; i < count; i++)
        verify(&lanes[i]);
    return spy_calls(SPY_chain_patch) - before;
}

/* Returns the patches of the last. */
static size_t run_rounds(int rounds, size_t count, void (*request)(struct test_lane *))
{
    size_t patches = 0;
    while (rounds--)
        patches = run_round(count, 1, request);
    return patches;
}

static void run_until_plain(void)
{
    for (int round = 0; run_round(LANES, 1, a_new_shape_too) < (size_t)LANES * LENGTH; round++)
        assert_true(round < MOST_ROUNDS);
}

/* Until a few rounds in a row are batched and take no patch. Coalescing streams go out alone for a
 * while after a round that a busy machine has made slow, and those rounds do not count. */
static void run_until_updated(void (*request)(struct test_lane *))
{
    bool coalescing = lanes[0].stream->coalesces;
    uint64_t since = 0;
    for (int round = 0, streak = 0; streak < 4;) {
        assert_true(round < MOST_ROUNDS && (!coalescing || check_patience(&since)));
        size_t singles = spy_calls(SPY_launch), graphs = spy_calls(SPY_chain_launch);
        bool updated = run_round(LANES, 1, request) == 0 && spy_calls(SPY_launch) == singles;
        streak = updated ? streak + 1 : 0;
        round += !coalescing || spy_calls(SPY_chain_launch) == graphs + 1;
    }
}

static void warm_up(void)
{
    open_lanes(0);
    run_until_updated(new_values);
}

TEST(streams_that_take_turns_come_to_need_no_patch, UNINSTRUMENTED)
{
    warm_up();
}

/* Long enough for two tries to load it. */
static void run_for_a_while(void)
{
    run_rounds(50, LANES, new_values);
    for (uint64_t end = now_ns() + 60 * MILLISECOND; now_ns() < end;)
        run_round(LANES, 1, new_values);
}

static void run_until_loaded(void)
{
    assert_eventually((run_round(LANES, 1, new_values), spy_calls(SPY_update_load)));
}

TEST(the_update_kernel_is_loaded_once_and_only_for_a_chain_that_would_gain, UNINSTRUMENTED)
{
    open_cold_lanes(0);
    run_rounds(100, 1, new_values);
    assert_ok(cuexec_stream_sleep(fx.stream, 30 * MILLISECOND));
    assert_ok(await_sync(fx.stream));
    assert_int_equal(spy_calls(SPY_update_load), 0);
    run_until_loaded();
    run_until_updated(new_values);
    assert_int_equal(spy_calls(SPY_update_load), 1);
    assert_int_equal(logged(CUEXEC_LOG_WARNING, "running kernels"), 0);
}

TEST(a_load_that_waits_for_a_kernel_outside_the_runtime_is_named, OWN_PROCESS | UNINSTRUMENTED)
{
    open_cold_lanes(0);
    run_rounds(10, 1, new_values);
    gate_outside_until_warned("load the update kernel");
    run_until_loaded();
    run_until_updated(new_values);
    assert_int_equal(logged(CUEXEC_LOG_WARNING, "CUDA_MODULE_LOADING=EAGER"), 1);
}

static void assert_load_waits_for(struct gate *stuck)
{
    run_rounds(10, LANES, new_values);
    size_t fences = spy_calls(SPY_fence);
    run_for_a_while();
    assert_int_equal(spy_calls(SPY_update_load), 0);
    /* A fence behind the gate could come to block a hardware queue. */
    if (have_clusters())
        assert_int_equal(spy_calls(SPY_fence), fences);
    gate_open(stuck);
    run_until_loaded();
    run_until_updated(new_values);
}

TEST(it_is_not_loaded_while_a_stream_is_gated, UNINSTRUMENTED)
{
    open_cold_lanes(0);
    assert_load_waits_for(gate_stream(fx.stream));
}

TEST(nor_while_the_programs_own_work_is_stuck_on_a_shared_handle, UNINSTRUMENTED)
{
    open_cold_lanes(0);
    struct gate *stuck = gate_new();
    assert_ok(gate_enqueue(native_of(fx.stream), stuck));
    assert_load_waits_for(stuck);
}

TEST(nor_while_a_handle_is_wrapped, UNINSTRUMENTED)
{
    open_cold_lanes(0);
    cuexec_stream *wrapped = stream_around(native_of(fx.stream));
    run_for_a_while();
    assert_int_equal(spy_calls(SPY_update_load), 0);
    stream_destroy(wrapped);
    run_until_loaded();
}

TEST(if_it_cannot_be_loaded_the_driver_goes_on_patching, UNINSTRUMENTED)
{
    open_cold_lanes(0);
    spy_fail(SPY_update_load, 0, FOR_GOOD);
    run_until_loaded();
    run_for_a_while();
    assert_true(run_round(LANES, 1, new_values) >= (size_t)LANES * LENGTH);
    assert_int_equal(spy_calls(SPY_update_load), 1);
}

TEST(with_eager_loading_it_comes_with_the_first_kernel,
     ONLY_GPU | OWN_PROCESS | EAGER_LOADING | UNINSTRUMENTED)
{
    open_cold_lanes(0);
    run_until_updated(new_values);
    assert_int_equal(spy_calls(SPY_update_load), 0);
}

static void few_new_values(struct test_lane *lane)
{
    new_values(lane);
    for (int i = 0; i < 2 * LENGTH; i++)
        stamp_one(lane, shape_of(1, 1), 0);
}

TEST(a_chain_whose_nodes_mostly_stay_the_same_does_without, UNINSTRUMENTED)
{
    open_lanes(0);
    size_t patches = run_rounds(100, LANES, few_new_values);
    assert_in_range(patches, LANES * LENGTH, LANES * (LENGTH + 1));
}

static void a_short_request(struct test_lane *lane)
{
    stamp_several(lane, 4);
}

TEST(a_graph_that_streams_share_comes_to_need_no_patch, UNINSTRUMENTED)
{
    open_lanes(CUEXEC_STREAM_COALESCE);
    run_until_updated(a_short_request);
}

TEST(a_stream_by_itself_does_without, UNINSTRUMENTED)
{
    open_lanes(0);
    size_t patches = run_rounds(100, 1, new_values);
    assert_true(patches >= LENGTH);
}

TEST(so_does_a_device_without_the_librarys_kernels)
{
    open_lanes(0);
    spy_remove_builtins();
    size_t patches = run_rounds(100, LANES, new_values);
    assert_int_equal(patches, LANES * LENGTH);
}

TEST(a_chain_whose_shapes_keep_changing_goes_back_to_the_drivers_patches, UNINSTRUMENTED)
{
    warm_up();
    run_until_plain();
}

TEST(launches_in_flight_keep_their_arguments_and_delay_no_other_stream, UNINSTRUMENTED)
{
    warm_up();
    struct gate *stuck = gate_stream(lanes[0].stream);
    for (int round = 0; round < 300; round++) {
        struct gate *gate = gate_owner();
        for (size_t i = 0; i < LANES; i++)
            submit(&lanes[i], round % 3 ? new_values : a_new_shape_too);
        gate_open(gate);
        verify(&lanes[1]);
    }
    gate_open(stuck);
    verify(&lanes[0]);
}

static cuexec_status evict_stamps(void *stamp)
{
    cx_streams_forget_kernel(fx.runtime, ((cuexec_kernel *)stamp)->code);
    return CUEXEC_OK;
}

TEST(a_chain_can_be_evicted_in_flight_without_a_wait, UNINSTRUMENTED)
{
    warm_up();
    struct gate *stuck = gate_stream(lanes[0].stream);
    send_alone(&lanes[0], new_values);
    size_t frees = spy_calls(SPY_chain_free);
    assert_ok(await_call(evict_stamps, kernel(K_STAMP)));
    assert_true(spy_calls(SPY_chain_free) > frees);
    for (int round = 0; round < 10; round++) {
        send_alone(&lanes[1], new_values);
        verify(&lanes[1]);
    }
    gate_open(stuck);
    verify(&lanes[0]);
}

static int varied_length;

static void a_varied_request(struct test_lane *lane)
{
    stamp_several(lane, varied_length);
}

TEST(only_a_few_chains_get_an_update_kernel_and_none_waits_for_a_gated_stream, UNINSTRUMENTED)
{
    open_lanes(0);
    struct gate *stuck = gate_stream(fx.stream);
    size_t updated = 0;
    for (varied_length = LENGTH; varied_length < LENGTH + UPDATE_LISTS; varied_length++) {
        size_t patches = run_rounds(45, LANES, a_varied_request);
        updated += patches == 0;
    }
    gate_open(stuck);
    assert_in_range(updated, 1, UPDATE_LISTS - 1);
}

static void a_closure_first(struct test_lane *lane)
{
    struct journal_entry entry = {lane->journal, 1};
    assert_ok(cuexec_stream_call_cached(lane->stream, append_on_stream, &entry, sizeof entry));
    journal_append(lane->model, 1);
    new_values(lane);
}

TEST(a_chain_with_a_cached_closure_gets_no_update_kernel)
{
    open_lanes(0);
    size_t patches = run_rounds(60, LANES, a_closure_first);
    assert_true(patches >= (size_t)LANES * LENGTH);
}

TEST(streams_of_any_priority_can_share_a_chain, UNINSTRUMENTED)
{
    static struct test_lane crowd[CROWD];
    open_lanes(0);
    for (size_t i = 0; i < CROWD; i++) {
        cuexec_stream_options options = CUEXEC_STREAM_OPTIONS_INIT;
        options.priority = -(int)(i % 3);
        crowd[i] =
            (struct test_lane){stream_with(options), journal_new(LENGTH), journal_new(LENGTH)};
    }
    size_t patches = 0;
    for (size_t turn = 0; turn < (size_t)20 * CROWD; turn++) {
        size_t before = spy_calls(SPY_chain_patch);
        send_alone(&crowd[turn % CROWD], new_values);
        verify(&crowd[turn % CROWD]);
        patches = spy_calls(SPY_chain_patch) - before;
    }
    assert_int_equal(patches, 0);
}

TEST(chains_change_their_kind_while_another_stream_is_gated, UNINSTRUMENTED)
{
    open_lanes(0);
    struct gate *stuck = gate_stream(fx.stream);
    run_until_updated(new_values);
    run_until_plain();
    gate_open(stuck);
}

TEST(a_chain_that_cannot_be_built_again_goes_on_serving, UNINSTRUMENTED)
{
    open_lanes(0);
    run_rounds(10, LANES, new_values);
    uint64_t singles = stats_now().launches_single;
    spy_fail(SPY_chain_new, 0, FOR_GOOD);
    run_rounds(100, LANES, new_values);
    assert_int_not_equal(spy_failures(SPY_chain_new), 0);
    assert_int_equal(stats_now().launches_single, singles);
}

TEST(a_refused_patch_or_launch_loses_no_update, UNINSTRUMENTED)
{
    warm_up();
    for (size_t spared = 0; spared < LANES; spared++) {
        spy_fail(SPY_chain_patch, spared, 1);
        run_round(LANES, 1, a_new_shape_too);
        run_until_updated(new_values);
    }
    spy_fail(SPY_chain_launch, 0, 1);
    run_until_updated(new_values);
}

/* A request of random kinds of node, which stay the same for a seed. */
static struct random motif;
static unsigned odds_of_change, odds_of_shape;
static uint64_t values[LONGEST][5];

static void ragged(struct test_lane *lane, const uint64_t *numbers)
{
    uint8_t tiny = (uint8_t)numbers[0];
    uint16_t small = (uint16_t)numbers[1];
    struct pair pair = {numbers[2], numbers[3]};
    uint32_t last = (uint32_t)numbers[4];
    assert_ok(cuexec_stream_launch(lane->stream, kernel(K_RAGGED), ONE, ONE, 0,
                                   (void *[]){&tiny, &lane->journal, &small, &pair, &last}));
    append_ragged(lane->model, tiny, small, pair, last);
}

static void too_many_words(struct test_lane *lane)
{
    for (int i = 0; i < LONGEST; i++)
        ragged(lane, (uint64_t[]){draw(), draw(), draw(), draw(), draw()});
}

TEST(a_chain_with_more_changes_than_fit_tries_an_update_kernel_once, UNINSTRUMENTED)
{
    open_lanes(0);
    int tries = 0;
    for (int round = 0; round < 200; round++)
        tries += run_round(LANES, 1, too_many_words) < (size_t)LANES * LONGEST;
    assert_in_range(tries, 32, 70);
}

static void random_request(struct test_lane *lane)
{
    struct random kinds = motif;
    bool only_ragged = random_below(&kinds, 3) == 0;
    unsigned length = only_ragged ? LONGEST : 8 + random_below(&kinds, LONGEST - 8);
    for (unsigned i = 0; i < length; i++) {
        /* Few values, so that a word often returns to one that the driver has. */
        for (size_t j = 0; j < COUNT(values[i]); j++)
            if (random_below(&draws, odds_of_change) == 0)
                values[i][j] = random_below(&draws, 3) * UINT64_C(0x0123456789abcdef);
        unsigned kind = only_ragged ? 0 : random_below(&kinds, 20);
        if (kind < 8) {
            ragged(lane, values[i]);
        } else if (kind < 10) {
            uint64_t *first = lane->journal->entries;
            int byte = (uint8_t)values[i][0];
            journal_append(lane->model, 0);
            assert_ok(append(lane->stream, lane->journal, 0));
            assert_ok(cuexec_stream_memset(lane->stream, first, byte, sizeof *first));
            lane->model->entries[0] = byte * UINT64_C(0x0101010101010101);
        } else {
            stamp_one(lane, shape_of(1 + !random_below(&draws, odds_of_shape), 1), values[i][0]);
        }
    }
}

TEST(random_requests_give_the_results_of_single_launches)
{
    open_lanes(0);
    uint64_t first = random_first_seed();
    for (uint64_t seed = first; seed < first + (test_is_instrumented() ? 1 : SEEDS); seed++) {
        fixture_note("seed %" PRIu64, seed);
        motif = draws = (struct random){seed};
        for (int round = 0; round < ROUNDS_PER_SEED; round++) {
            odds_of_change = 1 + round / 10 % 3;
            odds_of_shape = round < ROUNDS_PER_SEED / 2 ? UINT32_MAX : 200;
            run_round(LANES, round % 8 ? 1 : PILE, random_request);
        }
    }
}
