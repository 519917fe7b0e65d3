/* Whose turn it is: the most urgent stream first, the others now and then, and none for long. */
#include "support/support.h"

#include <time.h>

enum {
    FLOODED = 8,
    SLOW_CLOSURES = 20,
    LONG_REQUEST = 160,
    ROUNDS_TO_LEARN = 12,
};

/* The owner's. Each closure notes its stream's number. */
static struct journal *order;

static cuexec_status note(void *native, void *number)
{
    (void)native;
    journal_append(order, *(uint64_t *)number);
    return CUEXEC_OK;
}

static cuexec_status note_slowly(void *native, void *number)
{
    nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    return note(native, number);
}

static void submit(cuexec_stream *stream, cuexec_stream_fn fn, uint64_t number, size_t count)
{
    while (count--)
        cuexec_future_detach(cuexec_stream_call_copy(stream, fn, &number, sizeof number, NULL));
}

static size_t place_of(uint64_t number)
{
    size_t place = 0;
    while (place < order->count && order->entries[place] != number)
        place++;
    return place;
}

TEST(streams_take_their_turns_by_priority_and_equals_in_order)
{
    const int priorities[] = {0, 7, -1, INT32_MIN, -1};
    cuexec_stream *streams[COUNT(priorities)];
    order = journal_new(COUNT(streams));
    for (size_t i = 0; i < COUNT(streams); i++)
        streams[i] = stream_at(priorities[i]);
    struct gate *gate = gate_owner();
    for (size_t i = 0; i < COUNT(streams); i++)
        submit(streams[i], note, i, 1);
    gate_open(gate);
    assert_eventually(stats_now().operations_queued == 0);
    assert_ok(await_call(do_nothing, NULL));
    assert_journal(order, 3, 2, 4, 0, 1);
}

TEST(a_stream_of_slow_closures_holds_another_up_for_one_of_them)
{
    order = journal_new(SLOW_CLOSURES + 1);
    cuexec_stream *other = stream_named("other");
    struct gate *gate = gate_owner();
    submit(fx.stream, note_slowly, 0, SLOW_CLOSURES);
    submit(other, note, 1, 1);
    gate_open(gate);
    assert_ok(await_sync(fx.stream));
    assert_ok(await_sync(other));
    assert_int_equal(place_of(1), 1);
}

static cuexec_future *call_plainly(void)
{
    return cuexec_future_new(fx.runtime, do_nothing, NULL);
}

static cuexec_future *query_memory(void)
{
    static cuexec_memory_info info = CUEXEC_MEMORY_INFO_INIT;
    return cuexec_memory_query(fx.runtime, &info);
}

TEST(also_when_something_behind_them_needs_all_earlier_work_issued)
{
    for (int round = 0; round < 4; round++) {
        fixture_note("round %d", round);
        order = journal_new(SLOW_CLOSURES + 1);
        cuexec_stream *slow = stream_named("slow"), *other = stream_named("other");
        if (round % 2)
            native_of(slow);
        struct gate *gate = gate_owner();
        submit(slow, note_slowly, 0, SLOW_CLOSURES);
        submit(other, note, 1, 1);
        cuexec_future *behind = round < 2 ? call_plainly() : query_memory();
        gate_open(gate);
        assert_ok(cuexec_future_await(behind));
        assert_int_equal(order->count, SLOW_CLOSURES + 1);
        assert_int_equal(place_of(1), 1);
    }
}

static void assert_polled_sync_passes(cuexec_future *(*submit_behind)(void))
{
    order = journal_new(SLOW_CLOSURES + 1);
    cuexec_stream *other = stream_named("other");
    struct gate *last = gate_new(), *gate = gate_owner();
    submit(fx.stream, note_slowly, 0, SLOW_CLOSURES);
    cuexec_future_detach(cuexec_stream_call(fx.stream, on_stream_pass, last));
    submit(other, note, 1, 1);
    cuexec_future *sync = cuexec_stream_sync(other), *behind = submit_behind();
    gate_open(gate);
    cuexec_status status = cuexec_future_wait_for(sync, 5 * SECOND);
    gate_open(last);
    assert_ok(cuexec_future_await(sync));
    assert_ok(cuexec_future_await(behind));
    assert_ok(status);
}

TEST(a_polled_sync_does_not_wait_for_all_of_them_either, UNINSTRUMENTED)
{
    assert_polled_sync_passes(call_plainly);
    assert_polled_sync_passes(query_memory);
}

struct latecomer {
    cuexec_stream *stream;
    bool sent;
};

static cuexec_status send_urgent(void *native, void *arg)
{
    struct latecomer *urgent = arg;
    if (!urgent->sent)
        submit(urgent->stream, note, 1, 1);
    urgent->sent = true;
    return note(native, &(uint64_t){0});
}

/* Submits a turn to each of some streams, the first of which sends urgent work. Returns the gate
 * that holds the owner. */
static struct gate *flood_with_latecomer(void)
{
    static struct latecomer urgent;
    cuexec_stream *streams[FLOODED];
    order = journal_new(FLOODED + 2);
    urgent = (struct latecomer){stream_at(-1), false};
    for (size_t i = 0; i < FLOODED; i++)
        streams[i] = stream_named(NULL);
    struct gate *gate = gate_owner();
    for (size_t i = 0; i < FLOODED; i++)
        cuexec_future_detach(cuexec_stream_call(streams[i], send_urgent, &urgent));
    return gate;
}

TEST(urgent_work_that_comes_during_a_turn_has_the_next_one)
{
    gate_open(flood_with_latecomer());
    assert_eventually(stats_now().operations_queued == 0);
    assert_ok(await_call(do_nothing, NULL));
    assert_int_equal(place_of(1), 1);
}

/* The mean length of the graphs that long requests end up in, to the nearest below. */
static uint64_t graph_length_on(cuexec_stream *stream)
{
    cuexec_stats before;
    for (int round = 0; round < ROUNDS_TO_LEARN; round++) {
        before = stats_now();
        struct gate *gate = gate_owner();
        for (int i = 0; i < LONG_REQUEST; i++)
            assert_ok(launch_empty(stream));
        cuexec_future *sync = cuexec_stream_sync(stream);
        gate_open(gate);
        assert_ok(cuexec_future_await(sync));
    }
    cuexec_stats after = stats_now();
    assert_int_equal(after.graph_operations - before.graph_operations, LONG_REQUEST);
    return LONG_REQUEST / (after.graphs_launched - before.graphs_launched);
}

TEST(graphs_are_short_only_while_there_is_a_more_urgent_stream)
{
    cuexec_stream *middle = stream_at(-1);
    assert_in_range(graph_length_on(fx.stream), 8, 16);
    assert_in_range(graph_length_on(middle), 32, 64);

    cuexec_stream_options options = CUEXEC_STREAM_OPTIONS_INIT;
    cuexec_stream *top;
    options.priority = -2;
    assert_ok(cuexec_stream_new(fx.runtime, &options, &top));
    assert_in_range(graph_length_on(middle), 8, 16);
    assert_ok(cuexec_stream_destroy(top));
    assert_eventually(graph_length_on(middle) >= 32);
}

TEST(each_lower_priority_gets_turns_beside_a_flood_of_urgent_work)
{
    order = journal_new(SLOW_CLOSURES + 2);
    cuexec_stream *streams[] = {stream_at(-2), stream_at(-1), stream_at(0)};
    struct gate *gate = gate_owner();
    for (size_t i = 0; i < COUNT(streams); i++)
        submit(streams[i], note_slowly, i, i ? 1 : SLOW_CLOSURES);
    gate_open(gate);
    for (size_t i = 0; i < COUNT(streams); i++)
        assert_ok(await_sync(streams[i]));
    assert_in_range(place_of(1), 1, 15);
    assert_in_range(place_of(2), 1, 15);
}

static cuexec_status note_plainly(void *number)
{
    return note(NULL, number);
}

static cuexec_status submit_plain(void *number)
{
    cuexec_future_detach(
        cuexec_future_new_copy(fx.runtime, note_plainly, number, sizeof(uint64_t), NULL));
    return CUEXEC_OK;
}

static void submit_plain_elsewhere(uint64_t number)
{
    assert_ok(thread_join(thread_start(submit_plain, &number)));
}

static void finish(struct gate *gate)
{
    gate_open(gate);
    assert_ok(cuexec_future_await(cuexec_runtime_sync(fx.runtime)));
}

TEST(urgent_work_passes_the_plain_closures_of_other_threads_and_other_work_does_not)
{
    order = journal_new(5);
    cuexec_stream *urgent = stream_at(-1);
    struct gate *gate = gate_owner();
    submit_plain_elsewhere(2);
    submit(fx.stream, note, 3, 1);
    submit(urgent, note, 0, 1);
    submit_plain_elsewhere(4);
    submit(urgent, note, 1, 1);
    finish(gate);
    assert_journal_counts_to(order, 5);
}

TEST(an_urgent_request_ends_while_an_earlier_plain_closure_still_runs)
{
    struct journal *journal = journal_new(1);
    cuexec_stream *urgent = stream_at(-1);
    cuexec_buffer *buffer = device_buffer(urgent, KIB);
    struct gate *slow = gate_new(), *gate = gate_owner();
    gate_owner_later(slow);
    assert_ok(cuexec_stream_fill(urgent, buffer, 0, KIB, 1));
    assert_ok(append(urgent, journal, 0));
    cuexec_future *sync = cuexec_stream_sync(urgent);
    gate_open(gate);
    assert_ok(cuexec_future_await(sync));
    assert_journal(journal, 0);
    gate_open(slow);
}

TEST(the_librarys_own_requests_to_the_owner_do_not_keep_urgent_work_from_passing)
{
    order = journal_new(2);
    cuexec_stream *urgent = stream_at(-1);
    struct gate *gate = gate_owner();
    submit_plain_elsewhere(1);
    assert_ok(cuexec_stream_cancel(fx.stream));
    assert_ok(cuexec_stream_recover(fx.stream));
    submit(urgent, note, 0, 1);
    finish(gate);
    assert_journal_counts_to(order, 2);
}

static atomic_bool upload_ended;

/* Ten seconds of these would come before the upload's first piece. */
static cuexec_status delay_until_uploaded(void *arg)
{
    (void)arg;
    if (!upload_ended)
        nanosleep(&(struct timespec){.tv_nsec = 5 * MILLISECOND}, NULL);
    return CUEXEC_OK;
}

static cuexec_status queue_delays(void *last)
{
    for (int i = 0; i < 2000; i++)
        cuexec_future_detach(cuexec_future_new(fx.runtime, delay_until_uploaded, NULL));
    *(cuexec_future **)last = cuexec_future_new(fx.runtime, do_nothing, NULL);
    return CUEXEC_OK;
}

TEST(the_pieces_of_an_urgent_staged_copy_pass_plain_closures)
{
    cuexec_stream *urgent = stream_at(-1);
    cuexec_buffer *buffer = device_buffer(urgent, STAGED_COPY);
    const unsigned char *bytes = noise_new(STAGED_COPY);
    cuexec_future *last;
    assert_ok(thread_join(thread_start(queue_delays, &last)));
    assert_ok(cuexec_future_await(upload(urgent, buffer, bytes)));
    cuexec_status then = cuexec_future_poll(last);
    upload_ended = true;
    assert_ok(cuexec_future_await(last));
    assert_status(then, CUEXEC_PENDING);
    assert_holds(urgent, buffer, bytes);
}

TEST(urgent_work_stays_behind_a_plain_closure_of_its_own_thread_or_once_its_handle_is_shared)
{
    order = journal_new(4);
    cuexec_stream *urgent = stream_at(-1);
    struct gate *gate = gate_owner();
    assert_ok(submit_plain(&(uint64_t){0}));
    submit(urgent, note, 1, 1);
    finish(gate);

    native_of(urgent);
    gate = gate_owner();
    submit_plain_elsewhere(2);
    submit(urgent, note, 3, 1);
    finish(gate);
    assert_journal_counts_to(order, 4);
}

TEST(urgent_work_stays_behind_an_event_or_an_allocation_that_it_waits_for)
{
    order = journal_new(6);
    cuexec_stream *urgent = stream_at(-1);
    struct gate *gate = gate_owner();
    submit_plain_elsewhere(0);
    submit(fx.stream, note, 1, 1);
    assert_ok(cuexec_stream_wait_stream(urgent, fx.stream, 0));
    submit(urgent, note, 2, 1);
    finish(gate);

    cuexec_buffer *buffer;
    gate = gate_owner();
    submit_plain_elsewhere(3);
    submit(fx.stream, note, 4, 1);
    cuexec_future_detach(cuexec_buffer_new_async(fx.stream, KIB, &buffer));
    assert_ok(cuexec_stream_fill(urgent, buffer, 0, KIB, 1));
    submit(urgent, note, 5, 1);
    finish(gate);
    assert_ok(cuexec_buffer_free(buffer));
    assert_journal_counts_to(order, 6);
}

TEST(a_sync_of_the_runtime_does_not_wait_for_urgent_work_that_came_after_it, UNINSTRUMENTED)
{
    order = journal_new(1);
    cuexec_stream *urgent = stream_at(-1);
    struct gate *later = gate_new(), *gate = gate_owner();
    submit_plain_elsewhere(0);
    cuexec_future *all = cuexec_runtime_sync(fx.runtime);
    assert_ok(cuexec_stream_host_fn(urgent, then_pass, later));
    gate_open(gate);
    assert_ok(cuexec_future_await(all));
    gate_open(later);
}

TEST(urgent_work_that_comes_while_a_plain_closure_waits_for_other_streams_has_the_next_turn)
{
    struct gate *gate = flood_with_latecomer();
    cuexec_future *plain = cuexec_future_new(fx.runtime, note_plainly, &(uint64_t){2});
    gate_open(gate);
    assert_ok(cuexec_future_await(plain));
    assert_int_equal(place_of(1), 1);
    assert_int_equal(place_of(2), FLOODED + 1);
}

/* Keeps its stream ready until a plain closure has run. */
static cuexec_status flood_until_noted(void *native, void *stream)
{
    (void)native;
    if (!order->count)
        cuexec_future_detach(cuexec_stream_call(stream, flood_until_noted, stream));
    return CUEXEC_OK;
}

TEST(a_flood_of_urgent_work_does_not_starve_a_plain_closure)
{
    order = journal_new(1);
    cuexec_stream *urgent = stream_at(-1);
    struct gate *gate = gate_owner();
    cuexec_future_detach(cuexec_stream_call(urgent, flood_until_noted, urgent));
    for (int i = 0; i < SLOW_CLOSURES; i++)
        assert_ok(launch_empty(fx.stream));
    submit_plain_elsewhere(7);
    finish(gate);
    assert_journal(order, 7);
}

/* How many of a flood's launches reach the device behind a stuck kernel. */
static uint64_t launches_let_in(cuexec_stream *stream, struct gate *gate)
{
    gate_hold(gate, stream);
    uint64_t before = stats_now().launches_single;
    for (int i = 0; i < 300; i++)
        assert_ok(launch_empty(stream));
    assert_ok(await_call(do_nothing, NULL));
    return stats_now().launches_single - before;
}

TEST(an_urgent_stream_has_room_in_the_drivers_queues_when_a_flood_has_taken_the_rest, ONLY_HOST)
{
    fixture_start_unfused();
    struct gate *gate = gate_new();
    for (int i = 0; i < 3; i++)
        assert_true(launches_let_in(stream_at(0), gate) > 64);
    assert_in_range(launches_let_in(stream_at(0), gate), 0, 32);
    assert_in_range(launches_let_in(stream_at(-1), gate), 64, 128);
    gate_open(gate);
}

static atomic_int wake_ups;

static void note_wake_up(void *number)
{
    journal_append(order, *(uint64_t *)number);
    wake_ups++;
}

/* Returns a sync that waits for `gate`, and whose waker the watcher will call. */
static cuexec_future *sync_behind(struct gate *gate, cuexec_stream *stream, void (*fn)(void *),
                                  void *arg, cuexec_waker **waker)
{
    gate_hold(gate, stream);
    cuexec_future *sync = cuexec_stream_sync(stream);
    assert_ok(cuexec_waker_new(sync, fn, arg, waker));
    assert_ok(await_flush(stream));
    return sync;
}

TEST(the_watcher_turns_to_an_urgent_stream_first, ONLY_HOST)
{
    static uint64_t numbers[] = {1, 0};
    cuexec_stream *streams[] = {stream_at(0), stream_at(-1), fx.stream};
    cuexec_future *syncs[COUNT(streams)];
    cuexec_waker *wakers[COUNT(streams)];
    struct gate *first = gate_new(), *both = gate_new(), *watcher = gate_new();
    order = journal_new(2);
    syncs[2] = sync_behind(first, streams[2], wake_pass, watcher, &wakers[2]);
    gate_open(first);
    gate_await_arrival(watcher);
    for (size_t i = 0; i < 2; i++)
        syncs[i] = sync_behind(both, streams[i], note_wake_up, &numbers[i], &wakers[i]);
    gate_open(both);
    for (size_t i = 0; i < 2; i++) {
        cuexec_future *later = cuexec_stream_sync(streams[i]);
        assert_eventually(cuexec_future_poll(later) == CUEXEC_OK);
        assert_ok(cuexec_future_drop(later));
    }
    gate_open(watcher);
    assert_eventually(wake_ups == 2);
    for (size_t i = 0; i < COUNT(streams); i++) {
        assert_ok(cuexec_waker_destroy(wakers[i]));
        assert_ok(cuexec_future_await(syncs[i]));
    }
    assert_journal_counts_to(order, 2);
}
