/* Requests of several streams in one graph. Each stream keeps its order and its errors. */
#include "support/support.h"

#include <string.h>

enum {
    CLIENTS = 4,
    ROUNDS = 8,
    MOST_TRIES = 100,
    MOST_ROUNDS = 2000,
    ROUNDS_ALONE = 60, /* of the 64 that follow a slow graph */
};

static cuexec_stream *streams[CLIENTS];
static struct journal *journals[CLIENTS];
static cuexec_future *syncs[CLIENTS];

static void open_clients(unsigned flags)
{
    cuexec_stream_options options = CUEXEC_STREAM_OPTIONS_INIT;
    options.flags = flags;
    for (size_t i = 0; i < CLIENTS; i++) {
        streams[i] = stream_with(options);
        journals[i] = journal_new(8);
    }
}

static void append_one(size_t client)
{
    assert_ok(append(streams[client], journals[client], 0));
}

/* Has all clients' requests pile up, and returns the gate that holds the owner. */
static struct gate *submit_all(void (*request)(size_t client))
{
    struct gate *gate = gate_owner();
    for (size_t i = 0; i < CLIENTS; i++) {
        journals[i]->count = 0;
        request(i);
        syncs[i] = cuexec_stream_sync(streams[i]);
    }
    return gate;
}

/* Returns the length of the round's graph if it had only one, and else 0. */
static uint64_t finish_round(cuexec_stats before)
{
    for (size_t i = 0; i < CLIENTS; i++)
        assert_ok(cuexec_future_await(syncs[i]));
    cuexec_stats after = stats_now();
    return after.graphs_launched == before.graphs_launched + 1
               ? after.graph_operations - before.graph_operations
               : 0;
}

static uint64_t run_round(void (*request)(size_t client))
{
    cuexec_stats before = stats_now();
    gate_open(submit_all(request));
    return finish_round(before);
}

/* A graph must first be built, and one that a busy machine has made slow is avoided for a while. */
static void run_until_shared(void (*request)(size_t client), size_t length)
{
    for (int round = 0; run_round(request) != CLIENTS * length; round++)
        assert_true(round < MOST_ROUNDS);
}

TEST(equal_requests_share_one_graph, UNINSTRUMENTED)
{
    open_clients(CUEXEC_STREAM_COALESCE);
    run_until_shared(append_one, 1);
    for (size_t i = 0; i < CLIENTS; i++)
        assert_journal(journals[i], 0);
}

TEST(without_the_flag_or_with_a_shared_handle_they_do_not)
{
    for (int shared = 0; shared < 2; shared++) {
        open_clients(shared ? CUEXEC_STREAM_COALESCE : 0);
        for (size_t i = 0; i < CLIENTS && shared; i++)
            native_of(streams[i]);
        for (int round = 0; round < ROUNDS; round++)
            assert_in_range(run_round(append_one), 0, 1);
    }
}

static unsigned mix;

/* The kernels spell out `mix` in base 3. */
static void launch_mix(size_t client)
{
    static const enum kernel_id ids[] = {K_APPEND, K_STAMP, K_ROOMY};
    for (unsigned i = 0, rest = mix; i < 8; i++, rest /= COUNT(ids))
        assert_ok(
            launch(streams[client], ids[rest % COUNT(ids)], shape_of(1, 1), journals[client], i));
}

TEST(requests_whose_mix_never_repeats_go_out_by_themselves, UNINSTRUMENTED)
{
    open_clients(CUEXEC_STREAM_COALESCE);
    for (mix = 0; mix < 200; mix++) {
        assert_in_range(run_round(launch_mix), 0, 8);
        for (size_t i = 0; i < CLIENTS; i++) {
            assert_int_equal(journals[i]->count, 8);
            assert_journals_equal(journals[i], journals[0]);
        }
    }
    run_until_shared(launch_mix, 8);
}

static unsigned char *inputs, *outputs, *scratch;

static void serve(size_t client)
{
    size_t at = client * KIB;
    memset(inputs + at, inputs[at] + 1 + (int)client, KIB);
    assert_ok(cuexec_stream_memcpy(streams[client], scratch + at, inputs + at, KIB));
    assert_ok(launch_add(streams[client], scratch + at, scratch + at, KIB, 1));
    assert_ok(launch_add(streams[client], scratch + at, scratch + at, KIB, 2));
    assert_ok(cuexec_stream_memcpy(streams[client], outputs + at, scratch + at, KIB));
}

TEST(small_uploads_and_downloads_are_part_of_such_a_request, UNINSTRUMENTED | ONLY_GPU)
{
    const size_t size = CLIENTS * KIB;
    open_clients(CUEXEC_STREAM_COALESCE);
    inputs = memory_new(size);
    outputs = memory_new(size);
    scratch = cuexec_buffer_data(buffer_holding(zeros_new(size), size));
    for (int round = 0; round < ROUNDS; round++) {
        run_until_shared(serve, 4);
        assert_bytes(outputs, bytes_plus(inputs, size, 3), size);
    }
}

static void fill_only(size_t client)
{
    assert_ok(cuexec_stream_memset(streams[client], scratch + client, 1, 1));
}

TEST(a_request_with_no_launch_is_left_to_the_copy_engines)
{
    open_clients(CUEXEC_STREAM_COALESCE);
    scratch = cuexec_buffer_data(buffer_holding(zeros_new(KIB), KIB));
    for (int round = 0; round < ROUNDS; round++)
        assert_int_equal(run_round(fill_only), 0);
}

static struct gate_flags *flags;

/* The first client's request breaks the flag's promise: it lasts until the test ends it. */
static void stand_at_gate(size_t client)
{
    assert_ok(cuexec_stream_launch(streams[client], kernel(K_GATE), ONE, ONE, 0,
                                   (void *[]){&(struct gate_flags *){&flags[client > 0]}}));
}

static cuexec_status append_natively(void *arg)
{
    (void)arg;
    void *native;
    cuexec_status status = cuexec_stream_native(streams[3], &native);
    return status == CUEXEC_OK ? native_append(native, journals[3], 3) : status;
}

TEST(launches_events_and_handles_follow_a_shared_graph_and_a_slow_one_is_not_repeated,
     ONLY_GPU | UNINSTRUMENTED)
{
    open_clients(CUEXEC_STREAM_COALESCE);
    flags = memory_new(2 * sizeof *flags);
    flags[1].open = true;
    struct journal *behind_event = journal_new(1);
    for (int try = 0;; try++) {
        assert_true(try < MOST_TRIES);
        flags[0].open = true;
        run_until_shared(stand_at_gate, 1);
        flags[0].open = false;
        gate_open(submit_all(stand_at_gate));
        if (cuexec_future_wait_for(syncs[1], 20 * MILLISECOND) == CUEXEC_PENDING)
            break;
        flags[0].open = true;
        for (size_t i = 0; i < CLIENTS; i++)
            assert_ok(cuexec_future_await(syncs[i]));
    }
    assert_ok(append(streams[1], journals[1], 1));
    assert_ok(cuexec_stream_wait_stream(fx.stream, streams[2], 0));
    assert_ok(append(fx.stream, behind_event, 2));
    assert_ok(await_call(append_natively, NULL));
    cuexec_future *last = cuexec_stream_sync(fx.stream);
    assert_pending(last);
    assert_int_equal(journals[1]->count + behind_event->count + journals[3]->count, 0);

    flags[0].open = true;
    assert_ok(cuexec_future_await(last));
    for (size_t i = 0; i < CLIENTS; i++) {
        assert_ok(cuexec_future_await(syncs[i]));
        assert_ok(await_sync(streams[i]));
    }
    assert_int_equal(journals[1]->count + behind_event->count + journals[3]->count, 3);
    for (int round = 0; round < ROUNDS_ALONE; round++)
        assert_in_range(run_round(stand_at_gate), 0, 1);
}

TEST(a_late_watcher_does_not_make_a_graph_count_as_slow, UNINSTRUMENTED)
{
    open_clients(CUEXEC_STREAM_COALESCE);
    /* On a busy machine any graph may really be slow. Then the next round is not shared, and needs
     * no watcher. */
    for (int try = 0;; try++) {
        assert_true(try < MOST_TRIES);
        run_until_shared(append_one, 1);
        struct gate *device = gate_stream(fx.stream), *watcher = gate_new();
        cuexec_future *cause = cuexec_stream_sync(fx.stream);
        cuexec_waker *waker;
        assert_ok(cuexec_waker_new(cause, wake_pass, watcher, &waker));
        assert_ok(await_flush(fx.stream));
        gate_open(device);
        gate_await_arrival(watcher);
        cuexec_stats before = stats_now();
        gate_open(submit_all(append_one));
        cuexec_status while_held = cuexec_future_wait_for(syncs[1], 10 * MILLISECOND);
        gate_open(watcher);
        bool shared = finish_round(before) == CLIENTS;
        assert_ok(cuexec_waker_destroy(waker));
        assert_ok(cuexec_future_await(cause));
        if (!shared)
            continue;
        assert_status(while_held, CUEXEC_PENDING);
        if (run_round(append_one) == CLIENTS)
            break;
    }
}

TEST(the_next_request_follows_the_shared_graph_on_each_stream)
{
    open_clients(CUEXEC_STREAM_COALESCE);
    for (int round = 0; round < 200; round++) {
        struct gate *gate = submit_all(append_one);
        for (size_t i = 0; i < CLIENTS; i++)
            assert_ok(append_range(streams[i], journals[i], 1, 3));
        gate_open(gate);
        for (size_t i = 0; i < CLIENTS; i++) {
            assert_ok(cuexec_future_await(syncs[i]));
            assert_ok(await_sync(streams[i]));
            assert_journal_counts_to(journals[i], 3);
        }
    }
}

static void stamp_one(size_t client)
{
    assert_ok(launch(streams[client], K_STAMP, shape_of(1, 1), journals[client], 0));
}

static void stamp_or_fail(size_t client)
{
    cuexec_launch_options shape =
        client == 2 && fx.gpu ? shape_that_a_gpu_refuses() : shape_of(1, 1);
    assert_ok(launch(streams[client], K_STAMP, shape, journals[client], 0));
    if (client == 2 && !fx.gpu)
        assert_ok(cuexec_stream_cancel(streams[client]));
}

TEST(a_refused_or_cancelled_request_fails_alone, UNINSTRUMENTED)
{
    open_clients(CUEXEC_STREAM_COALESCE);
    run_until_shared(stamp_one, 1);
    gate_open(submit_all(stamp_or_fail));
    for (size_t i = 0; i < CLIENTS; i++) {
        cuexec_status failure = fx.gpu ? GPU_REFUSAL_CODE : CUEXEC_E_CANCELLED;
        assert_status(cuexec_future_await(syncs[i]), i == 2 ? failure : CUEXEC_OK);
        assert_int_equal(journals[i]->count, i != 2);
    }
}
