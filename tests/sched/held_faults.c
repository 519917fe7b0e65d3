/* A fault reaches all that the library holds back. On a GPU, each test needs its own process. */
#include "sched/stream.h"
#include "support/support.h"

/* The stream faults once the gate is open. */
static struct gate *set_trap(cuexec_stream *stream)
{
    struct gate *gate = gate_stream(stream);
    assert_ok(launch(stream, K_TRAP, shape_of(1, 1), NULL, TRAP_VALUE));
    return gate;
}

static void assert_is_the_fault(cuexec_status status)
{
    assert_int_not_equal(status, CUEXEC_OK);
    assert_fails(cuexec_runtime_health(fx.runtime), status, CUEXEC_ORIGIN_DEVICE, "trap");
    assert_logged(CUEXEC_LOG_ERROR, "trap");
}

static void fault_now(void)
{
    gate_open(set_trap(fx.stream));
    assert_is_the_fault(await_sync(fx.stream));
}

static void assert_host_fn_and_sync_see_the_fault(cuexec_status (*end)(cuexec_future *))
{
    struct gate *gate = set_trap(fx.stream);
    struct witness *witnesses[] = {witness_on(fx.stream), witness_on(fx.stream)};
    cuexec_future *sync = cuexec_stream_sync(fx.stream);
    gate_open(gate);
    cuexec_status fault = end(sync);
    assert_is_the_fault(fault);
    fixture_stop();
    for (size_t i = 0; i < COUNT(witnesses); i++) {
        assert_int_equal(witnesses[i]->runs, 1);
        assert_status(witnesses[i]->status, fault);
        assert_int_equal(witnesses[i]->origin, CUEXEC_ORIGIN_DEVICE);
        assert_contains(witnesses[i]->message, "trap");
    }
}

TEST(host_functions_behind_a_fault_run_once_with_it_and_an_awaited_sync_reports_it, OWN_PROCESS)
{
    assert_host_fn_and_sync_see_the_fault(cuexec_future_await);
}

TEST(host_functions_behind_a_fault_run_once_with_it_and_a_dropped_sync_reports_it, OWN_PROCESS)
{
    assert_host_fn_and_sync_see_the_fault(cuexec_future_drop);
}

TEST(a_fault_reaches_a_host_function_though_nobody_waits, OWN_PROCESS)
{
    struct gate *gate = set_trap(fx.stream);
    struct witness *witness = witness_on(fx.stream);
    gate_open(gate);
    assert_eventually(witness->runs == 1);
    assert_is_the_fault(witness->status);
}

TEST(a_fault_ends_sleeps_and_waits_for_futures_and_events, OWN_PROCESS)
{
    cuexec_pool *pool = pool_of(3);
    cuexec_stream *sleeper = cuexec_pool_get(pool, 0), *follower = cuexec_pool_get(pool, 1);
    struct journal *journal = journal_new(3);
    assert_ok(cuexec_stream_sleep(sleeper, HOUR));
    cuexec_event *event = event_with(CUEXEC_EVENT_TIMING);
    assert_ok(cuexec_stream_record(sleeper, event));
    assert_ok(cuexec_stream_wait_event(follower, event, CUEXEC_WAIT_ORDER_ONLY));
    assert_ok(cuexec_stream_wait_future(cuexec_pool_get(pool, 2), promise_new().future, 0));
    for (size_t i = 0; i < 3; i++)
        assert_ok(append(cuexec_pool_get(pool, i), journal, i));
    cuexec_future *futures[] = {
        cuexec_pool_sync(pool, 0),
        cuexec_pool_sync(pool, 1),
        cuexec_pool_sync(pool, 2),
        cuexec_pool_sync_all(pool),
        cuexec_event_sync(event),
        cuexec_event_elapsed(event, event, memory_new(sizeof(int64_t))),
        cuexec_runtime_sync(fx.runtime),
    };
    fault_now();
    for (size_t i = 0; i < COUNT(futures); i++) {
        fixture_note("future %zu", i);
        assert_is_the_fault(cuexec_future_await(futures[i]));
    }
    assert_int_equal(journal->count, 0);
}

TEST(a_fault_leaves_a_running_host_function_ahead_of_the_next, OWN_PROCESS)
{
    cuexec_stream *held = stream_named("held");
    struct gate *gate = gate_host(held);
    struct witness *next = witness_on(held);
    cuexec_future *sync = cuexec_stream_sync(held);
    fault_now();
    assert_pending(sync);
    assert_int_equal(next->runs, 0);
    gate_open(gate);
    assert_is_the_fault(cuexec_future_await(sync));
    assert_int_equal(next->runs, 1);
    assert_is_the_fault(next->status);
}

TEST(a_fault_fails_waiting_leases_and_tasks_and_a_running_task_when_it_returns, OWN_PROCESS)
{
    cuexec_pool *pool = pool_of(2);
    int *runs = counter_new();
    cuexec_lease *held = lease_from(pool), *wanted = lease_new();
    struct puppet *running = puppet_spawn(pool);
    assert_non_null(puppet_task(running));
    cuexec_future *request = cuexec_pool_lease_async(pool, wanted);
    cuexec_future *waiting = cuexec_task_spawn(pool, task_count, runs);
    fault_now();
    assert_is_the_fault(cuexec_future_await(request));
    assert_is_the_fault(cuexec_future_await(waiting));
    assert_pending(running->future);
    assert_is_the_fault(puppet_finish(running));
    assert_null(wanted->stream);
    assert_int_equal(*runs, 0);
    assert_ok(cuexec_lease_release(held));
    assert_ok(cuexec_pool_destroy(pool_disown(pool)));
}

TEST(the_fault_of_a_child_reaches_its_parent, OWN_PROCESS)
{
    struct puppet *parent = puppet_spawn(pool_of(1)), *child = puppet_child(parent);
    struct gate *gate = set_trap(puppet_stream(child));
    gate_open(parent->gate);
    gate_open(child->gate);
    assert_pending(parent->future);
    gate_open(gate);
    assert_is_the_fault(cuexec_future_await(parent->future));
    assert_is_the_fault(cuexec_future_await(child->future));
}

TEST(after_a_fault_new_events_host_functions_leases_and_tasks_fail_at_once, OWN_PROCESS)
{
    cuexec_pool *pool = pool_of(1), *refused;
    cuexec_event *event = event_with(0);
    int *runs = counter_new();
    fault_now();
    assert_is_the_fault(cuexec_stream_record(fx.stream, event));
    assert_is_the_fault(cuexec_stream_sleep(fx.stream, HOUR));
    assert_is_the_fault(cuexec_stream_host_fn(fx.stream, then_count, runs));
    assert_is_the_fault(cuexec_pool_new(fx.runtime, NULL, &refused));
    assert_is_the_fault(cuexec_pool_lease(pool, lease_new()));
    assert_is_the_fault(cuexec_task_run(pool, task_count, runs));
    assert_is_the_fault(await_pool(pool));
    assert_is_the_fault(await_runtime());
    fixture_stop();
    assert_int_equal(*runs, 0);
}

TEST(after_a_fault_a_parent_is_not_ready_while_the_body_of_its_child_runs, ONLY_HOST)
{
    struct puppet *parent = puppet_spawn(pool_of(1)), *child = puppet_child(parent);
    assert_non_null(puppet_task(child));
    gate_open(parent->gate);
    fault_now();
    assert_pending(parent->future);
    assert_is_the_fault(puppet_finish(child));
    assert_is_the_fault(cuexec_future_await(parent->future));
}

TEST(after_a_fault_no_event_or_waiting_stream_passes_a_running_host_function, ONLY_HOST)
{
    cuexec_stream *held = stream_named("held"), *follower = stream_named("follower");
    cuexec_event *event = event_with(0);
    struct gate *gate = gate_host(held);
    assert_ok(cuexec_stream_wait_stream(follower, held, 0));
    fault_now();
    cuexec_stream_record(held, event);
    cuexec_future *syncs[] = {cuexec_event_sync(event), cuexec_stream_sync(follower)};
    for (size_t i = 0; i < COUNT(syncs); i++)
        assert_pending(syncs[i]);
    gate_open(gate);
    for (size_t i = 0; i < COUNT(syncs); i++)
        assert_is_the_fault(cuexec_future_await(syncs[i]));
}

enum {
    SHARERS = 4,
};

/* Returns whether one graph took the requests of all streams. */
static bool share_graph(cuexec_pool *pool, uint64_t value, cuexec_future **syncs)
{
    const size_t count = SHARERS;
    cuexec_stats before = stats_now();
    struct gate *gate = gate_owner();
    for (size_t i = 0; i < count; i++) {
        assert_ok(launch(cuexec_pool_get(pool, i), K_TRAP, shape_of(1, 1), journal_new(1), value));
        syncs[i] = cuexec_pool_sync(pool, i);
    }
    gate_open(gate);
    for (size_t i = 0; i < count; i++)
        cuexec_future_wait(syncs[i]);
    cuexec_stats after = stats_now();
    return after.graphs_launched == before.graphs_launched + 1 &&
           after.graph_operations == before.graph_operations + count;
}

TEST(a_fault_in_a_shared_graph_ends_every_request_with_an_error, OWN_PROCESS)
{
    cuexec_future *syncs[SHARERS];
    cuexec_pool_options options = CUEXEC_POOL_OPTIONS_INIT;
    options.count = COUNT(syncs);
    options.stream_flags = CUEXEC_STREAM_COALESCE;
    cuexec_pool *pool = pool_with(options);
    bool shared = false;
    for (int round = 0; !shared; round++) {
        assert_true(round < 2000);
        shared = share_graph(pool, 0, syncs);
        for (size_t i = 0; i < COUNT(syncs); i++)
            assert_ok(cuexec_future_drop(syncs[i]));
    }
    /* On a busy machine that round may count as slow, and the next would not be shared. */
    for (size_t i = 0; i < COUNT(syncs); i++)
        (void)cx_word_was_slow(cuexec_pool_get(pool, i)->timeline.word.host);
    assert_true(share_graph(pool, TRAP_VALUE, syncs));
    for (size_t i = 0; i < COUNT(syncs); i++)
        assert_is_the_fault(cuexec_future_drop(syncs[i]));
}
