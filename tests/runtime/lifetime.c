/* A runtime's owner thread, its life and its end. */
#include "runtime/cudart.h"
#include "support/support.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static pthread_t owner_of(cuexec_runtime *runtime)
{
    pthread_t owner;
    assert_ok(cuexec_future_await(cuexec_future_new(runtime, do_note_thread, &owner)));
    return owner;
}

TEST(closures_run_on_one_thread_that_is_not_the_callers)
{
    pthread_t owner = owner_of(fx.runtime);
    assert_false(pthread_equal(owner, pthread_self()));
    for (int i = 0; i < 100; i++)
        assert_true(pthread_equal(owner_of(fx.runtime), owner));
}

TEST(a_held_runtime_does_not_hold_another)
{
    cuexec_runtime *other = other_runtime();
    pthread_t owner = owner_of(fx.runtime);
    struct gate *gate = gate_owner();
    assert_false(pthread_equal(owner_of(other), owner));
    gate_open(gate);
}

/* The spy fails the test if another thread makes a call. */
TEST(the_owner_makes_every_call_to_the_device_up_to_closing_it)
{
    spy_install();
    cuexec_stream *stream = stream_named("spied on");
    assert_ok(launch_empty(stream));
    assert_ok(await_sync(stream));
    stream_destroy(stream);
    fixture_stop();
    assert_int_equal(spy_calls(SPY_stream_new), 1);
    assert_int_equal(spy_calls(SPY_stream_free), 2);
    assert_int_equal(spy_calls(SPY_close), 1);
}

TEST(a_runtime_tells_its_device_health_and_backlog_while_its_owner_is_held)
{
    struct gate *gate = gate_owner();
    for (int i = 0; i < 5; i++)
        cuexec_future_detach(cuexec_future_new(fx.runtime, do_nothing, NULL));
    assert_int_equal(device_of(fx.runtime), fx.device);
    assert_ok(cuexec_runtime_health(fx.runtime));
    assert_int_equal(stats_now().closures_queued, 5);
    gate_open(gate);
    assert_eventually(stats_now().closures_queued == 0);
}

TEST(destroying_a_runtime_finishes_the_work_that_it_accepted)
{
    int *runs = counter_new();
    struct journal *journal = journal_new(500);
    struct gate *gate = gate_owner();
    for (int i = 0; i < 100; i++)
        cuexec_future_detach(cuexec_future_new(fx.runtime, do_count, runs));
    assert_ok(append_range(fx.stream, journal, 0, 500));
    struct thread *destroyer = fixture_begin_stopping();
    gate_open(gate);
    assert_ok(thread_join(destroyer));
    assert_int_equal(*runs, 100);
    assert_journal_counts_to(journal, 500);
}

TEST(destroying_a_runtime_waits_for_the_device)
{
    struct journal *journal = journal_new(1);
    struct gate *gate = gate_stream(fx.stream);
    assert_ok(append(fx.stream, journal, 7));
    cuexec_future *sync = cuexec_stream_sync(fx.stream);
    struct thread *destroyer = fixture_begin_stopping();
    assert_status(cuexec_future_poll(sync), CUEXEC_PENDING);
    gate_open(gate);
    assert_ok(thread_join(destroyer));
    assert_journal(journal, 7);
    assert_ok(cuexec_future_poll(sync));
    assert_ok(cuexec_future_drop(sync));
}

struct racer {
    cuexec_stream *stream;
    atomic_int accepted;
    int runs;
};

static cuexec_status submit_until_closed(void *arg)
{
    struct racer *racer = arg;
    cuexec_status status;
    while ((status = await_stream_call(racer->stream, on_stream_count, &racer->runs)) == CUEXEC_OK)
        racer->accepted++;
    return status;
}

TEST(work_that_races_with_destruction_either_runs_or_is_refused)
{
    struct racer *racer = memory_new(sizeof *racer);
    racer->stream = fx.stream;
    struct thread *threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = thread_start(submit_until_closed, racer);
    assert_eventually(racer->accepted > 100);
    fixture_stop();
    for (size_t i = 0; i < COUNT(threads); i++)
        assert_status(thread_join(threads[i]), CUEXEC_E_CLOSED);
    assert_int_equal(racer->runs, racer->accepted);
}

TEST(futures_keep_their_results_after_their_runtime_is_destroyed)
{
    cuexec_future *good = cuexec_future_new(fx.runtime, do_nothing, NULL);
    cuexec_future *bad = cuexec_future_new(fx.runtime, do_fail, NULL);
    fixture_stop();
    assert_ok(cuexec_future_await(good));
    assert_own_failure(cuexec_future_await(bad));
}

TEST(lazy_futures_that_had_not_started_fail_once_their_runtime_is_destroyed)
{
    int *runs = counter_new();
    cuexec_future *closure = cuexec_future_lazy(fx.runtime, do_count, runs);
    cuexec_future *sync = cuexec_stream_sync_lazy(fx.stream);
    fixture_stop();
    assert_refused(cuexec_future_await(closure), CUEXEC_E_CLOSED, "closed");
    assert_refused(cuexec_future_await(sync), CUEXEC_E_CLOSED, "closed");
    assert_int_equal(*runs, 0);
}

TEST(a_stream_that_outlives_its_runtime_refuses_work_and_can_be_released)
{
    int *runs = counter_new();
    fixture_stop();
    assert_refused(await_stream_call(fx.stream, on_stream_count, runs), CUEXEC_E_CLOSED, "closed");
    assert_refused(await_flush(fx.stream), CUEXEC_E_CLOSED, "closed");
    assert_refused(await_sync(fx.stream), CUEXEC_E_CLOSED, "closed");
    assert_refused(launch_empty(fx.stream), CUEXEC_E_CLOSED, "closed");
    assert_int_equal(*runs, 0);
    stream_destroy(fx.stream);
}

TEST(a_closure_cannot_destroy_its_own_runtime)
{
    assert_fails(await_call(do_destroy, fx.runtime), CUEXEC_E_DEADLOCK, CUEXEC_ORIGIN_CLOSURE,
                 "cuexec_runtime_destroy");
    assert_ok(await_call(do_nothing, NULL));
}

static cuexec_status destroy_from_the_device(void *status)
{
    *(cuexec_status *)status = cuexec_runtime_destroy(fx.runtime);
    return CUEXEC_OK;
}

static cuexec_status enqueue_destruction(void *native, void *status)
{
    return cuexec_host_enqueue(native, destroy_from_the_device, status);
}

TEST(work_on_the_host_device_cannot_destroy_its_own_runtime, ONLY_HOST)
{
    int *status = counter_new();
    assert_ok(await_stream_call(fx.stream, enqueue_destruction, status));
    assert_ok(await_sync(fx.stream));
    assert_status(*status, CUEXEC_E_DEADLOCK);
}

TEST(runtimes_that_come_and_go_leave_no_threads_behind, ONLY_HOST)
{
    assert_ok(await_call(do_nothing, NULL)); /* a CUDA driver may start threads now */
    size_t before = threads_alive();
    for (int i = 0; i < 20; i++) {
        fixture_start(fixture_options());
        assert_ok(launch_empty(stream_named("second")));
    }
    fixture_stop();
    assert_eventually(threads_alive() < before);
}

/* Stands in for the last error of a program's cudart. */
static _Thread_local cuexec_status last_error;

static cuexec_status take_last_error(void)
{
    cuexec_status status = last_error;
    last_error = CUEXEC_OK;
    return status;
}

static cuexec_status find_and_leave_an_error(void *arg)
{
    (void)arg;
    cuexec_status found = last_error;
    last_error = OWN_CODE;
    return found;
}

/* As a GPU's owner thread does. */
static cuexec_status clear_cudarts(void)
{
    struct cudart_caller caller;
    cx_cudart_join(&caller);
    cuexec_status found = cx_cudart_clear_errors(&caller);
    cx_cudart_leave(&caller);
    return found;
}

TEST(the_host_device_calls_no_cudart, ONLY_HOST)
{
    static cuexec_cudart adapter = {.identity = &adapter, .last_error = take_last_error};
    cuexec_cudart_attach(&adapter);
    assert_ok(await_call(find_and_leave_an_error, NULL));
    assert_status(await_call(find_and_leave_an_error, NULL), OWN_CODE);
    cuexec_cudart_detach(&adapter);
}

TEST(a_cudarts_last_error_is_cleared_for_as_long_as_any_of_its_adapters_is_attached, ONLY_HOST)
{
    static cuexec_cudart adapters[2];
    for (size_t i = 0; i < COUNT(adapters); i++) {
        adapters[i] = (cuexec_cudart){.identity = adapters, .last_error = take_last_error};
        cuexec_cudart_attach(&adapters[i]);
    }
    for (size_t i = 0; i < COUNT(adapters); i++) {
        last_error = OWN_CODE;
        assert_status(clear_cudarts(), OWN_CODE);
        assert_ok(last_error);
        cuexec_cudart_detach(&adapters[i]);
    }
    last_error = OWN_CODE;
    clear_cudarts();
    assert_status(last_error, OWN_CODE);
}

static struct gate *reading;
static atomic_int readers;

static cuexec_status hold_the_first_reader(void)
{
    return readers++ == 0 ? gate_pass(reading) : CUEXEC_OK;
}

static void attach_all(cuexec_cudart *const *adapters, size_t count)
{
    readers = 1;
    for (size_t i = 0; i < count; i++)
        cuexec_cudart_attach(adapters[i]);
    reading = gate_new();
    readers = 0;
}

static cuexec_status clear_errors(void *arg)
{
    (void)arg;
    clear_cudarts(); /* what the real cudart says does not matter */
    return CUEXEC_OK;
}

static cuexec_status detach(void *adapter)
{
    cuexec_cudart_detach(adapter);
    return CUEXEC_OK;
}

TEST(detaching_a_cudart_waits_for_the_threads_that_are_calling_it_and_for_no_later_ones, ONLY_HOST)
{
    static cuexec_cudart adapter = {.identity = &adapter, .last_error = hold_the_first_reader};
    attach_all((cuexec_cudart *[]){&adapter}, 1);
    struct thread *early = thread_start(clear_errors, NULL);
    gate_await_arrival(reading);
    struct thread *detacher = thread_start(detach, &adapter);
    assert_true(thread_blocks(detacher));
    assert_ok(thread_join(thread_start(clear_errors, NULL)));
    assert_true(thread_blocks(detacher));
    gate_open(reading);
    assert_ok(thread_join(early));
    assert_ok(thread_join(detacher));
    assert_int_equal(readers, 1);
}

TEST(once_owners_call_cudarts_a_new_one_has_its_first_call_as_it_is_attached, ONLY_HOST)
{
    static cuexec_cudart first = {.identity = &first, .last_error = take_last_error};
    static cuexec_cudart second = {.identity = &first, .last_error = take_last_error};
    clear_cudarts();
    last_error = OWN_CODE;
    cuexec_cudart_attach(&first);
    assert_ok(last_error);
    last_error = OWN_CODE;
    cuexec_cudart_attach(&second);
    assert_status(last_error, OWN_CODE);
    cuexec_cudart_detach(&first);
    cuexec_cudart_detach(&second);
}

static cuexec_status must_not_be_called(void)
{
    readers += 100;
    return CUEXEC_OK;
}

/* Constructors and destructors hold the loader's lock, which a cudart's first call waits for. */
TEST(other_cudarts_come_and_go_while_a_thread_is_stuck_in_one, ONLY_HOST)
{
    static cuexec_cudart stuck = {.identity = &stuck, .last_error = hold_the_first_reader};
    static cuexec_cudart next = {.identity = &next, .last_error = must_not_be_called};
    static cuexec_cudart twin = {.identity = &stuck, .last_error = must_not_be_called};
    attach_all((cuexec_cudart *[]){&stuck, &next}, 2);
    struct thread *reader = thread_start(clear_errors, NULL);
    gate_await_arrival(reading);
    cuexec_cudart_attach(&twin);
    cuexec_cudart_detach(&twin);
    cuexec_cudart_detach(&next);
    gate_open(reading);
    assert_ok(thread_join(reader));
    cuexec_cudart_detach(&stuck);
    assert_int_equal(readers, 1);
}

static atomic_bool churning;

static cuexec_status clear_while_churning(void *arg)
{
    (void)arg;
    while (churning) {
        last_error = OWN_CODE;
        clear_cudarts();
        if (last_error != CUEXEC_OK)
            return CUEXEC_E_INVALID;
    }
    return CUEXEC_OK;
}

static cuexec_status count_reader(void)
{
    readers++;
    return CUEXEC_OK;
}

TEST(a_cudart_is_never_missed_while_its_adapters_are_replaced_and_freed, ONLY_HOST)
{
    const cuexec_cudart models[] = {{.identity = &readers, .last_error = count_reader},
                                    {.identity = &churning, .last_error = take_last_error}};
    cuexec_cudart *attached[COUNT(models)] = {NULL};
    struct thread *reader = NULL;
    churning = true;
    readers = 0;
    for (size_t turn = 0; turn < 4000 || readers < 100; turn++) {
        size_t i = turn % COUNT(models);
        cuexec_cudart *old = attached[i];
        attached[i] = memcpy(malloc(sizeof *old), &models[i], sizeof *old);
        cuexec_cudart_attach(attached[i]);
        cuexec_cudart_detach(old);
        free(old);
        if (turn == 1)
            reader = thread_start(clear_while_churning, NULL);
    }
    churning = false;
    assert_ok(thread_join(reader));
    for (size_t i = 0; i < COUNT(models); i++) {
        cuexec_cudart_detach(attached[i]);
        free(attached[i]);
    }
}

static cuexec_status use_a_mebibyte_of_stack(void *arg)
{
    (void)arg;
    volatile char bytes[1 << 20];
    for (size_t i = sizeof bytes; i > 0; i -= 1024)
        bytes[i - 1] = 0;
    return bytes[sizeof bytes - 1];
}

TEST(a_closure_has_a_large_stack_whatever_the_c_librarys_default)
{
    assert_ok(await_call(use_a_mebibyte_of_stack, NULL));
}
