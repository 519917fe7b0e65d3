/* The device refuses a call that an event, a hold or a pool needs, or memory or threads run out. */
#include "support/support.h"

static void assert_waits_fail_until_recorded_again(cuexec_event *event)
{
    cuexec_stream *waiter = stream_named("waiter");
    struct journal *journal = journal_new(2);
    assert_refused(await_event(event), CUEXEC_E_NOT_SYNCED, "");
    const unsigned flags[] = {0, CUEXEC_WAIT_ORDER_ONLY};
    for (size_t i = 0; i < COUNT(flags); i++) {
        cuexec_stream_wait_event(waiter, event, flags[i]);
        append(waiter, journal, 9);
        assert_refused(await_sync(waiter), CUEXEC_E_NOT_SYNCED, "");
        assert_ok(cuexec_stream_recover(waiter));
    }
    assert_ok(cuexec_stream_record(waiter, event));
    assert_ok(cuexec_stream_wait_event(waiter, event, 0));
    assert_ok(await_event(event));
    assert_ok(await_sync(waiter));
    assert_int_equal(journal->count, 0);
}

TEST(after_a_record_that_a_full_stream_refuses_waits_fail_until_the_next_one)
{
    cuexec_stream_options options = CUEXEC_STREAM_OPTIONS_INIT;
    options.flags = CUEXEC_STREAM_FAIL_WHEN_FULL;
    options.max_backlog = 1;
    cuexec_stream *full = stream_with(options);
    cuexec_event *event = event_behind(fx.stream);
    struct gate *gate = gate_owner();
    assert_ok(launch_empty(full));
    assert_refused(cuexec_stream_record(full, event), CUEXEC_E_FULL, "max_backlog");
    gate_open(gate);
    assert_refused(await_sync(full), CUEXEC_E_FULL, "full");
    assert_waits_fail_until_recorded_again(event);
}

/* However the library copes, work must not overtake what it was to wait for. */
static void assert_order_holds_or_the_wait_fails(enum spy_call call)
{
    spy_install();
    cuexec_stream *later = stream_named("later");
    struct journal *journal = journal_new(2);
    struct gate *gate = gate_stream(fx.stream);
    assert_ok(append(fx.stream, journal, 0));
    spy_fail(call, 0, FOR_GOOD);
    assert_ok(cuexec_stream_wait_event(later, event_behind(fx.stream), CUEXEC_WAIT_ORDER_ONLY));
    append(later, journal, 1);
    cuexec_future *sync = cuexec_stream_sync(later);
    assert_eventually(spy_failures(call) > 0);
    assert_int_not_equal(cuexec_future_wait_for(sync, 5 * MILLISECOND), CUEXEC_OK);
    spy_fail(call, 0, 0);
    gate_open(gate);
    await_sync(fx.stream);
    if (cuexec_future_await(sync) == CUEXEC_OK) {
        assert_journal(journal, 0, 1);
    } else {
        assert_contains(cuexec_last_message(), SPY_MESSAGE);
        assert_journal(journal, 0);
    }
    assert_ok(cuexec_runtime_health(fx.runtime));
}

TEST(no_work_overtakes_an_event_that_the_device_cannot_make)
{
    assert_order_holds_or_the_wait_fails(SPY_event_new);
}

TEST(no_work_overtakes_an_event_that_the_device_cannot_record)
{
    assert_order_holds_or_the_wait_fails(SPY_event_record);
}

TEST(no_work_overtakes_an_event_that_the_device_cannot_wait_for)
{
    assert_order_holds_or_the_wait_fails(SPY_event_wait);
}

TEST(a_time_that_the_device_cannot_read_fails_that_future_alone)
{
    spy_install();
    cuexec_event *event = event_with(CUEXEC_EVENT_TIMING);
    int64_t ns = -1;
    assert_ok(cuexec_stream_record(fx.stream, event));
    spy_fail(SPY_event_elapsed, 0, 1);
    assert_injected(cuexec_future_await(cuexec_event_elapsed(event, event, &ns)));
    assert_ok(cuexec_future_await(cuexec_event_elapsed(event, event, &ns)));
    assert_int_equal(ns, 0);
    assert_ok(await_sync(fx.stream));
}

TEST(a_fault_that_reading_a_time_runs_into_fails_the_runtime)
{
    spy_install();
    cuexec_event *event = event_with(CUEXEC_EVENT_TIMING);
    assert_ok(cuexec_stream_record(fx.stream, event));
    assert_ok(await_sync(fx.stream));
    spy_fail(SPY_event_elapsed, 0, 1);
    spy_fail(SPY_probe, 0, FOR_GOOD);
    assert_injected(cuexec_future_await(cuexec_event_elapsed(event, event, &(int64_t){0})));
    assert_injected(cuexec_runtime_health(fx.runtime));
    assert_logged(CUEXEC_LOG_ERROR, SPY_MESSAGE);
}

TEST(the_devices_events_are_reused_and_all_freed)
{
    spy_install();
    cuexec_stream *later = stream_named("later");
    for (int round = 0; round < 200; round++) {
        assert_ok(launch_empty(fx.stream));
        assert_ok(cuexec_stream_wait_stream(later, fx.stream, 0));
        assert_ok(await_sync(later));
        /* An event comes back by way of the watcher, which this cannot pass. */
        assert_ok(host_call(fx.stream, do_nothing, NULL));
        assert_ok(await_sync(fx.stream));
    }
    assert_true(spy_calls(SPY_event_new) - spy_calls(SPY_event_free) < 100);
    assert_ok(await_event(event_behind(fx.stream)));
    fixture_stop();
    assert_int_equal(spy_calls(SPY_event_free), spy_calls(SPY_event_new));
}

TEST(a_host_function_still_waits_for_the_device_when_one_fence_is_refused)
{
    spy_install();
    struct gate *gate = gate_stream(fx.stream);
    spy_fail(SPY_fence, 0, 1);
    struct witness *witness = witness_on(fx.stream);
    cuexec_future *flush = cuexec_stream_flush(fx.stream);
    assert_eventually(spy_failures(SPY_fence) == 1);
    assert_pending(flush);
    gate_open(gate);
    assert_ok(cuexec_future_await(flush));
    assert_int_equal(witness->runs, 1);
}

TEST(a_host_function_that_can_get_no_fence_is_told_that_nothing_was_synced)
{
    spy_install();
    spy_fail(SPY_fence, 0, FOR_GOOD);
    assert_ok(launch_empty(fx.stream));
    struct witness *witness = witness_on(fx.stream);
    assert_eventually(witness->runs == 1);
    assert_status(witness->status, CUEXEC_E_NOT_SYNCED);
    assert_logged(CUEXEC_LOG_ERROR, SPY_MESSAGE);
}

TEST(a_sync_of_many_streams_says_so_if_one_fence_is_refused)
{
    spy_install();
    cuexec_pool *pool = pool_of(2);
    assert_own_failure(await_stream_call(cuexec_pool_get(pool, 0), on_stream_fail, NULL));
    assert_own_failure(await_sync(cuexec_pool_get(pool, 0)));
    spy_fail(SPY_fence, 0, FOR_GOOD);
    assert_ok(launch_empty(cuexec_pool_get(pool, 1)));
    assert_refused(await_pool(pool), CUEXEC_E_NOT_SYNCED, SPY_MESSAGE);
    assert_refused(await_runtime(), CUEXEC_E_NOT_SYNCED, SPY_MESSAGE);
    spy_fail(SPY_fence, 0, 0);
}

TEST(a_pool_whose_streams_cannot_all_be_made_gives_back_those_that_were)
{
    spy_install();
    cuexec_pool *pool;
    spy_fail(SPY_stream_new, 5, 1);
    assert_injected(cuexec_pool_new(fx.runtime, NULL, &pool));
    assert_null(pool);
    assert_eventually(spy_calls(SPY_stream_free) == 5);
}

TEST(a_child_for_which_no_stream_can_be_added_fails_and_never_starts)
{
    spy_install();
    int *runs = counter_new();
    struct puppet *parent = puppet_spawn(pool_of(1));
    spy_fail(SPY_stream_new, 0, 1);
    assert_injected(
        cuexec_future_await(cuexec_task_spawn_child(puppet_task(parent), task_count, runs)));
    assert_ok(cuexec_future_await(cuexec_task_spawn_child(puppet_task(parent), task_count, runs)));
    assert_ok(puppet_finish(parent));
    assert_int_equal(*runs, 1);
}

TEST(host_functions_and_tasks_still_run_when_no_thread_can_be_added, OWN_PROCESS)
{
    cuexec_pool *pool = pool_of(4);
    int *runs = memory_new(4 * sizeof *runs);
    assert_ok(await_sync(fx.stream));
    shortage_begin(RESOURCE_THREADS, 0, FOR_GOOD);
    for (size_t i = 0; i < 2; i++) {
        assert_ok(cuexec_stream_host_fn(fx.stream, then_count, &runs[i]));
        cuexec_future_detach(cuexec_task_spawn(pool, task_count, &runs[2 + i]));
    }
    assert_ok(await_runtime());
    assert_memory_equal(runs, ((int[]){1, 1, 1, 1}), 4 * sizeof *runs);
}

TEST(a_continuation_for_which_there_is_no_thread_at_all_is_refused, NO_RUNTIME | OWN_PROCESS)
{
    cuexec_future *future = promise_new().future;
    shortage_begin(RESOURCE_THREADS, 0, FOR_GOOD);
    assert_refused(cuexec_future_await(cuexec_future_then(future, then_fail, NULL)),
                   CUEXEC_E_NO_MEMORY, "thread");
}

static cuexec_status have_a_child(cuexec_task *task, void *journal)
{
    host_append(cuexec_task_stream(task), journal, 0);
    cuexec_future *child = cuexec_task_spawn_child(task, task_append, journal);
    cuexec_task_join(task, child, 0);
    append(cuexec_task_stream(task), journal, 8);
    return cuexec_future_await(child);
}

static cuexec_status run_a_family(struct journal *journal)
{
    cuexec_pool_options options = CUEXEC_POOL_OPTIONS_INIT;
    options.count = 1;
    cuexec_pool *pool;
    cuexec_status status = cuexec_pool_new(fx.runtime, &options, &pool);
    if (status != CUEXEC_OK)
        return status;
    status = cuexec_future_await(cuexec_task_spawn(pool, have_a_child, journal));
    assert_ok(cuexec_pool_destroy(pool));
    return status;
}

TEST(whichever_allocation_fails_a_family_of_tasks_either_runs_in_order_or_fails, ONLY_HOST)
{
    const size_t lengths[] = {1, FOR_GOOD};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        for (size_t granted = 0, refused = 1; refused > 0; granted++) {
            fixture_note("%zu granted, then %zu refused", granted, lengths[i]);
            fixture_start(fixture_options());
            struct journal *journal = journal_new(3);
            shortage_begin(RESOURCE_MEMORY, granted, lengths[i]);
            cuexec_status status = run_a_family(journal);
            refused = shortage_end();
            fixture_stop();
            if (status == CUEXEC_OK)
                assert_journal(journal, 0, 7, 8);
            else
                assert_true(refused > 0);
            logged(CUEXEC_LOG_ERROR, "memory");
            logged(CUEXEC_LOG_ERROR, "failed for good"); /* the host device allocates its fences */
        }
    }
}

static cuexec_status wait_for_own_stream(cuexec_task *task, void *journal)
{
    task_append(task, journal);
    return await_sync(cuexec_task_stream(task));
}

TEST(the_host_device_goes_on_while_the_only_helper_waits_for_it, ONLY_HOST | OWN_PROCESS)
{
    struct journal *journal = journal_new(1);
    shortage_begin(RESOURCE_THREADS, 0, FOR_GOOD);
    assert_ok(cuexec_future_await(cuexec_task_spawn(pool_of(1), wait_for_own_stream, journal)));
    assert_true(shortage_end() > 0);
    assert_journal(journal, 7);
}

TEST(a_job_that_got_no_thread_starts_once_there_are_threads_again, ONLY_HOST | OWN_PROCESS)
{
    struct puppet *blocker = puppet_spawn(pool_of(1));
    assert_non_null(puppet_task(blocker));
    shortage_begin(RESOURCE_THREADS, 0, FOR_GOOD);
    cuexec_pool *pool = pool_of(8);
    struct puppet *late[8];
    for (size_t i = 0; i < COUNT(late); i++)
        late[i] = puppet_spawn(pool);
    assert_logged(CUEXEC_LOG_WARNING, "busy helper");
    shortage_end();
    for (size_t i = 0; i < COUNT(late); i++)
        assert_non_null(puppet_task(late[i]));
    for (size_t i = 0; i < COUNT(late); i++)
        assert_ok(puppet_finish(late[i]));
    assert_ok(puppet_finish(blocker));
}
