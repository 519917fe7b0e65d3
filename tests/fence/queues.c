/* What streams that are stuck leave of the driver's queues, and of the GPU's. */
#include "support/support.h"

#include <inttypes.h>

enum {
    STUCK = 16,
    OTHERS = 24,
    ROUNDS_TO_LEARN = 6,
    BYTES = 200000,
};

static cuexec_status gate_twin(const cuexec_launch_options *shape, void **args)
{
    (void)shape;
    return gate_pass(*(void **)args[0]);
}

static cuexec_kernel *gate_kernel(void)
{
    static const size_t size = sizeof(void *);
    cuexec_kernel_options options = kernel_options(K_GATE);
    options.twin = gate_twin;
    options.param_sizes = &size;
    options.param_count = 1;
    cuexec_kernel *registered;
    assert_ok(cuexec_kernel_register(fx.runtime, &options, &registered));
    return registered;
}

static struct {
    cuexec_kernel *kernel;
    struct gate *gate;
} stuck;

static cuexec_status launch_gate(cuexec_stream *stream, void *arg)
{
    (void)arg;
    return cuexec_stream_launch(stream, stuck.kernel, ONE, ONE, 0, (void *[]){&stuck.gate});
}

enum way {
    BY_LAUNCH,
    BY_CLOSURE,
    BY_REPLAY,
    BY_HOST_FUNCTION,
};

static void submit_stuck(enum way way, cuexec_stream *stream, cuexec_graph *graph)
{
    if (way == BY_CLOSURE)
        gate_hold(stuck.gate, stream);
    else if (way == BY_REPLAY)
        cuexec_future_detach(cuexec_stream_replay(stream, graph));
    else
        assert_ok(launch_gate(stream, NULL));
    if (way == BY_HOST_FUNCTION)
        assert_ok(cuexec_stream_host_fn(stream, then_count, counter_new()));
    cuexec_future_detach(cuexec_stream_sync(stream));
}

/* The first round finds no chain, and the last finds one for each stream. */
static void assert_others_pass_stuck_syncs(enum way way, int rounds)
{
    cuexec_stream *streams[STUCK + OTHERS];
    for (size_t i = 0; i < COUNT(streams); i++)
        streams[i] = stream_named(NULL);
    cuexec_graph *graph = graph_new();
    stuck.kernel = gate_kernel();
    for (int round = 0; round < rounds; round++) {
        fixture_note("round %d", round);
        stuck.gate = gate_new();
        assert_ok(await_capture(graph, launch_gate, NULL));
        struct gate *owner = round % 2 && way != BY_CLOSURE ? gate_owner() : NULL;
        for (size_t i = 0; i < STUCK; i++)
            submit_stuck(way, streams[i], graph);
        if (owner)
            gate_open(owner);
        for (size_t i = STUCK; i < COUNT(streams); i++) {
            assert_ok(launch_empty(streams[i]));
            assert_ok(await_sync(streams[i]));
        }
        gate_open(stuck.gate);
        assert_ok(await_runtime());
    }
}

TEST(syncs_behind_long_launches_hold_up_no_other_stream, UNINSTRUMENTED)
{
    assert_others_pass_stuck_syncs(BY_LAUNCH, ROUNDS_TO_LEARN);
}

TEST(syncs_behind_long_closures_hold_up_no_other_stream, UNINSTRUMENTED)
{
    assert_others_pass_stuck_syncs(BY_CLOSURE, 2);
}

TEST(long_replays_hold_up_no_other_stream, UNINSTRUMENTED)
{
    assert_others_pass_stuck_syncs(BY_REPLAY, 2);
}

TEST(host_functions_behind_long_launches_hold_up_no_other_stream, UNINSTRUMENTED)
{
    assert_others_pass_stuck_syncs(BY_HOST_FUNCTION, ROUNDS_TO_LEARN);
}

/* The last rounds are one graph, whose copy kernel starts while the gate is shut. */
static void assert_last_copy_waits_for_its_kernel(void)
{
    cuexec_buffer *source = device_buffer(fx.stream, 1);
    volatile unsigned char *copied = cuexec_buffer_data(pinned_buffer(1));
    stuck.kernel = gate_kernel();
    *copied = 0;
    uint64_t graphed = 0;
    for (int round = 1; round <= ROUNDS_TO_LEARN; round++) {
        stuck.gate = gate_new();
        graphed = stats_now().graph_operations;
        struct gate *owner = gate_owner();
        assert_ok(cuexec_stream_fill(fx.stream, source, 0, 1, (unsigned char)round));
        assert_ok(launch_gate(fx.stream, NULL));
        assert_ok(cuexec_stream_memcpy(fx.stream, (void *)copied, cuexec_buffer_data(source), 1));
        cuexec_future *sync = cuexec_stream_sync(fx.stream);
        gate_open(owner);
        gate_await_arrival(stuck.gate);
        assert_status(cuexec_future_wait_for(sync, 2 * MILLISECOND), CUEXEC_PENDING);
        assert_int_equal(*copied, round - 1);
        gate_open(stuck.gate);
        assert_ok(cuexec_future_await(sync));
        assert_int_equal(*copied, round);
    }
    assert_int_equal(stats_now().graph_operations - graphed, 3);
}

TEST(a_requests_last_copy_waits_for_the_kernel_before_it, UNINSTRUMENTED)
{
    assert_last_copy_waits_for_its_kernel();
    stream_named("other");
    assert_last_copy_waits_for_its_kernel();
}

TEST(beside_other_streams_a_request_of_kernels_is_one_graph_and_its_writes_are_visible)
{
    stream_named("other");
    spy_install();
    unsigned char *bytes = memory_new(4 * KIB);
    size_t fences = 0;
    for (int round = 1; round <= (test_is_instrumented() ? 20 : 2000); round++) {
        if (round == ROUNDS_TO_LEARN)
            fences = spy_calls(SPY_fence);
        struct gate *gate = gate_owner();
        assert_ok(launch_add(fx.stream, bytes, bytes, 4 * KIB, 1));
        assert_ok(launch_empty(fx.stream));
        cuexec_future *sync = cuexec_stream_sync(fx.stream);
        gate_open(gate);
        assert_ok(cuexec_future_await(sync));
        assert_int_equal(bytes[4 * KIB - 1 - round % 999], (unsigned char)round);
    }
    if (have_clusters())
        assert_int_equal(spy_calls(SPY_fence), fences);
}

TEST(a_sync_that_the_owner_polls_is_ready_while_a_plain_closure_holds_the_owner, UNINSTRUMENTED)
{
    stream_named("other");
    struct gate *device = gate_stream(fx.stream);
    cuexec_future *sync = cuexec_stream_sync(fx.stream);
    struct gate *owner = gate_owner();
    gate_open(device);
    assert_ok(cuexec_future_await(sync));
    gate_open(owner);
}

/* What one stream works on. */
struct props {
    cuexec_buffer *device, *pinned;
    cuexec_graph *copies;
};

static cuexec_status capture_copies(cuexec_stream *stream, void *arg)
{
    const struct props *props = arg;
    for (int i = 0; i < 20; i++) {
        cuexec_stream_copy(stream, props->device, 0, props->pinned, 0, BYTES);
        launch_empty(stream);
        cuexec_stream_fill(stream, props->device, 0, 64, 1);
    }
    return CUEXEC_OK;
}

static cuexec_status launch_nine(void *native, void *journal)
{
    cuexec_status status = CUEXEC_OK;
    for (int i = 0; i < 9 && status == CUEXEC_OK; i++)
        status = native_append(native, journal, 0);
    return status;
}

static void submit_some(cuexec_stream *stream, const struct props *props, unsigned kind,
                        struct journal *journal, unsigned i)
{
    static const struct wide wide;
    switch (kind) {
    case 0:
        for (unsigned j = 0; j < 32; j++)
            assert_ok(launch(stream, K_APPEND, shape_of(1 + (i + j) % 7, 1), journal, j));
        break;
    case 1:
        cuexec_future_detach(cuexec_stream_call(stream, launch_nine, journal));
        break;
    case 2:
        cuexec_future_detach(cuexec_stream_call_capturable(stream, launch_nine, journal));
        break;
    case 3:
        if (i % 8 == 0)
            cuexec_future_detach(cuexec_stream_replay(stream, props->copies));
        break;
    case 4:
        for (unsigned j = 0; j < 4; j++)
            assert_ok(cuexec_stream_launch(stream, kernel(K_WIDE), ONE, ONE, 0,
                                           (void *[]){&journal, (void *)&wide}));
        break;
    default:
        assert_ok(cuexec_stream_fill(stream, props->device, 0, 64, 1));
        assert_ok(launch_empty(stream));
        cuexec_future_detach(cuexec_stream_sync(stream));
    }
}

TEST(a_write_that_comes_late_on_a_wrapped_handle_spoils_no_later_stream, ONLY_HOST)
{
    void *handle = native_of(fx.stream);
    cuexec_stream *wrapper = stream_around(handle);
    struct gate *ours = gate_new(), *theirs = gate_new();
    assert_ok(await_stream_call(wrapper, gate_enqueue, ours));
    cuexec_future *sync = cuexec_stream_sync(wrapper);
    assert_status(cuexec_future_wait_for(sync, 20 * MILLISECOND), CUEXEC_PENDING);
    assert_ok(gate_enqueue(handle, theirs));
    assert_ok(await_call(do_nothing, NULL));
    gate_open(ours);
    cuexec_future_wait_for(sync, 50 * MILLISECOND);
    stream_destroy(wrapper);
    nanosleep(&(struct timespec){.tv_nsec = 20 * MILLISECOND}, NULL);

    cuexec_stream *later = stream_named("later");
    assert_ok(launch_empty(later));
    assert_ok(await_sync(later));
    gate_open(theirs);
    assert_ok(cuexec_future_await(sync));
    assert_ok(await_sync(fx.stream));
    assert_ok(await_sync(later));
}

TEST(nor_does_one_that_is_added_while_its_stream_closes, ONLY_HOST)
{
    void *handle = native_of(fx.stream);
    cuexec_stream *wrapper = stream_around(handle), *other = stream_named("other");
    struct gate *ours = gate_new(), *theirs = gate_new();
    assert_ok(await_stream_call(wrapper, gate_enqueue, ours));
    stream_destroy(wrapper);
    assert_ok(await_flush(other));
    assert_ok(gate_enqueue(handle, theirs));
    assert_ok(await_call(do_nothing, NULL));
    gate_open(ours);
    nanosleep(&(struct timespec){.tv_nsec = 20 * MILLISECOND}, NULL);

    cuexec_stream *later = stream_named("later");
    for (int i = 0; i < 3; i++) {
        assert_ok(launch_empty(later));
        assert_ok(await_sync(later));
    }
    gate_open(theirs);
    assert_ok(await_sync(fx.stream));
    cuexec_future *sync = cuexec_stream_sync(later);
    assert_ok(cuexec_future_wait_for(sync, 10 * SECOND));
    cuexec_future_detach(sync);
}

TEST(a_stream_and_a_closure_keep_answering_beside_random_backlogs_that_are_stuck, UNINSTRUMENTED)
{
    cuexec_stream *streams[] = {stream_named("a"), stream_named("b"), stream_named("c")};
    struct props props[COUNT(streams)];
    for (size_t s = 0; s < COUNT(streams); s++) {
        props[s] = (struct props){.device = device_buffer(streams[s], BYTES),
                                  .pinned = pinned_buffer(BYTES),
                                  .copies = graph_new()};
        assert_ok(await_capture(props[s].copies, capture_copies, &props[s]));
    }
    for (uint64_t seed = random_first_seed(); seed < random_first_seed() + 12; seed++) {
        fixture_note("seed %" PRIu64, seed);
        struct random random = {seed};
        struct gate *gate = gate_new();
        for (size_t s = 0; s <= seed % COUNT(streams); s++) {
            struct journal *journal = journal_new(1);
            unsigned usual = (unsigned)(seed / 2 + s) % 6;
            gate_hold(gate, streams[s]);
            for (unsigned i = 0; i < 400; i++)
                submit_some(streams[s], &props[s],
                            random_below(&random, 8) ? usual : random_below(&random, 6), journal,
                            i);
        }
        for (int probe = 0; probe < 20; probe++) {
            assert_ok(await_call(do_nothing, NULL));
            assert_ok(launch_empty(fx.stream));
            assert_ok(await_sync(fx.stream));
        }
        gate_open(gate);
        assert_ok(await_runtime());
    }
}

TEST(the_owner_answers_while_a_thousand_streams_wait_for_a_stuck_one, UNINSTRUMENTED)
{
    cuexec_pool *pool = pool_of(1024);
    struct journal *journal = journal_new(1);
    struct gate *gate = gate_stream(fx.stream);
    assert_ok(append(fx.stream, journal, 7));
    cuexec_event *event = event_behind(fx.stream);
    for (size_t i = 0; i < 1024; i++) {
        cuexec_stream *stream = cuexec_pool_get(pool, i);
        assert_ok(cuexec_stream_wait_event(stream, event, 0));
        for (int j = 0; j < 10; j++) {
            assert_ok(launch_empty(stream));
            cuexec_future_detach(cuexec_stream_sync(stream));
        }
    }
    assert_ok(await_call(do_nothing, NULL));
    cuexec_stream *last = cuexec_pool_get(pool, 1023);
    cuexec_future *sync = cuexec_stream_sync(last);
    assert_pending(sync);
    gate_open(gate);
    assert_ok(cuexec_future_await(sync));
    assert_journal(journal, 7);
    assert_ok(await_pool(pool));
}

TEST(a_memory_query_does_not_wait_for_a_stuck_stream_whose_handle_is_shared, UNINSTRUMENTED)
{
    fixture_start_unfused();
    native_of(fx.stream);
    struct gate *gate = gate_stream(fx.stream);
    assert_ok(append_range(fx.stream, journal_new(3000), 0, 3000));
    memory_now();
    assert_true(stats_now().launches_single < 1000);
    gate_open(gate);
    assert_ok(await_sync(fx.stream));
}

TEST(a_plain_closure_that_needs_more_of_a_stuck_backlog_than_the_driver_takes_is_logged,
     UNINSTRUMENTED)
{
    fixture_start_unfused();
    native_of(fx.stream);
    struct gate *gate = gate_stream(fx.stream);
    assert_ok(append_range(fx.stream, journal_new(3000), 0, 3000));
    cuexec_future *closure = cuexec_future_new(fx.runtime, do_nothing, NULL);
    assert_logged(CUEXEC_LOG_WARNING, "may wait for stream \"main\"");
    gate_open(gate);
    assert_ok(cuexec_future_await(closure));
}

TEST(a_stream_is_batched_beside_stuck_ones_that_hold_the_budget, UNINSTRUMENTED)
{
    cuexec_buffer *buffer = device_buffer(fx.stream, KIB);
    cuexec_stream *streams[] = {stream_named("a"), stream_named("b"), stream_named("c")};
    struct gate *gate = gate_new();
    for (size_t i = 0; i < COUNT(streams); i++) {
        gate_hold(gate, streams[i]);
        for (int j = 0; j < 400; j++)
            assert_ok(cuexec_stream_fill(streams[i], buffer, 64 * i, 64, 0));
    }
    struct journal *journal = journal_new(5000);
    struct gate *owner = gate_owner();
    assert_ok(append_range(fx.stream, journal, 0, 5000));
    gate_open(owner);
    assert_ok(await_sync(fx.stream));
    assert_journal_counts_to(journal, 5000);
    assert_in_range(stats_now().launches_fused, 4900, 5000);
    assert_in_range(stats_now().graphs_launched, 1, 150);
    gate_open(gate);
}
