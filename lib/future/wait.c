/* Reading a future's result: polling, waiting and dropping. */
#include "base/clock.h"
#include "base/log.h"
#include "base/park.h"
#include "base/process.h"
#include "base/spin.h"
#include "future/future.h"

/* A thread that has slept wakes up to this many others that are due. */
#define WAKES_PASSED_ON 2
#define LONG_WAIT (2 * MILLISECOND)
/* How far a steady wait may end from its last length. It covers a timer's slack and a wake-up. */
#define LEEWAY(wait) LESSER((wait) / 10, 400 * MICROSECOND)

static bool is_ready(void *future)
{
    return cx_future_is_ready(future);
}

static bool cannot_wait(cuexec_future *future)
{
    if (thread_is_critical() || process_is_exiting())
        return true;
    return cx_role.scope && cx_future_needs_this_thread(future);
}

static cuexec_status refuse_wait(const struct future_class *class)
{
    if (process_is_exiting())
        return cx_refuse(CUEXEC_E_CLOSED, "cannot wait for %s: the process is exiting",
                         class->name);
    return cx_refuse(CUEXEC_E_DEADLOCK, "%s cannot wait for %s%s",
                     thread_is_critical()            ? "the owner thread"
                     : cx_role.duty == DUTY_CALLBACK ? "a host function"
                                                     : "a function",
                     class->name, thread_is_critical() ? "" : " that waits for it to return");
}

static bool sleep_until(cuexec_future *future, uint64_t deadline)
{
    bool in_time = true;
    cx_spin_count_sleeper(true);
    for (enum phase phase; in_time && (phase = cx_future_phase(future)) != PHASE_DONE;)
        in_time = cx_future_is_ready(future) || cx_future_sleep(future, phase, deadline);
    cx_spin_count_sleeper(false);
    cx_unpark_some(WAKES_PASSED_ON);
    return in_time;
}

static bool catch_expected_end(cuexec_future *future, uint64_t end, uint64_t leeway,
                               uint64_t deadline)
{
    if (sleep_until(future, LESSER(deadline, end - leeway)))
        return true;
    if (future->class->imminent)
        future->class->imminent(future, end + leeway);
    return cx_spin_expecting(SPINNER_GUEST, LESSER(deadline, end + leeway), is_ready, future);
}

/* Being woken through the watcher takes two wake-ups and part of a nap. A thread whose last two
 * waits took the same long time, as in a loop over a model, sets an alarm instead and spins. */
static void wait_until(cuexec_future *future, uint64_t deadline)
{
    static _Thread_local uint64_t last_wait, expected;

    /* Most waits for a closure end before the clock could be read. */
    uint64_t start = expected || last_wait ? clock_now() : 0;
    bool sets_alarm = future->waiting == WAITING_BALANCED;
    if (!(expected && sets_alarm) &&
        cx_spin_waiting(future->waiting, future->urgent, deadline, is_ready, future)) {
        last_wait = expected = 0;
        return;
    }
    start = start ? start : clock_now();
    bool ready = expected && sets_alarm &&
                 catch_expected_end(future, start + expected, LEEWAY(expected), deadline);
    if (!ready && !sleep_until(future, deadline))
        return;
    uint64_t wait = clock_now() - start;
    uint64_t shorter = LESSER(wait, last_wait);
    bool steady = shorter > LONG_WAIT && GREATER(wait, last_wait) - shorter < LEEWAY(shorter);
    expected = steady ? shorter : 0;
    last_wait = wait;
}

static cuexec_status wait_for(const char *call, cuexec_future *future, uint64_t ns)
{
    cuexec_status status = cx_future_check(call, future);
    if (status != CUEXEC_OK)
        return status;
    cx_future_start(future);
    bool refused = ns && !cx_future_is_ready(future) && cannot_wait(future);
    if (ns && !refused && !cx_future_is_ready(future))
        wait_until(future, ns == NEVER ? NEVER : clock_after(ns));
    if (cx_future_is_ready(future))
        return cx_future_report(future);
    return refused || process_is_exiting() ? refuse_wait(future->class) : CUEXEC_PENDING;
}

cuexec_status cuexec_future_poll(cuexec_future *future)
{
    return wait_for(__func__, future, 0);
}

cuexec_status cuexec_future_wait(cuexec_future *future)
{
    return wait_for(__func__, future, NEVER);
}

cuexec_status cuexec_future_wait_for(cuexec_future *future, uint64_t ns)
{
    return wait_for(__func__, future, ns);
}

/* Does what can be done, without a deadlock, to end the future's use of the caller's memory. */
static void abandon(cuexec_future *future)
{
    cx_future_cancel(future, process_is_exiting() ? CUEXEC_E_CLOSED : CUEXEC_E_CANCELLED);
    if (scope_includes(future))
        return;
    while (cx_future_phase(future) == PHASE_RUNNING &&
           cx_future_sleep(future, PHASE_RUNNING, NEVER))
        continue;
    /* That code may be the very one that called exit(). */
    uint64_t limit = clock_after(EXIT_TIMEOUT);
    int cancel_state = thread_defer_cancel();
    while (cx_future_phase(future) == PHASE_RUNNING && clock_now() < limit)
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    thread_restore_cancel(cancel_state);
}

cuexec_status cuexec_future_drop(cuexec_future *future)
{
    if (!future)
        return CUEXEC_OK;
    cuexec_status status = cx_future_check(__func__, future);
    if (status != CUEXEC_OK)
        return status;

    const char *name = future->class->name;
    bool last;
    if (cx_future_release_if_lazy(future, &last))
        return last ? cx_refuse(CUEXEC_E_CANCELLED, "%s was dropped before its first poll", name)
                    : CUEXEC_PENDING;
    if (!cx_future_is_ready(future) && !cannot_wait(future))
        wait_until(future, NEVER);
    if (!cx_future_is_ready(future))
        abandon(future);

    struct error result;
    if (cx_future_is_ready(future)) {
        cx_future_report(future);
        result = cx_error_copy(&future->error);
    } else {
        refuse_wait(future->class);
        result = cx_error_last();
        cx_log(CUEXEC_LOG_ERROR, "a future was detached, not dropped: %s", cx_error_text(&result));
    }
    /* The destructor comes first, since it may overwrite the thread's last error. */
    cx_future_release(future);
    status = cx_error_report(&result);
    cx_error_clear(&result);
    return status;
}

cuexec_status cuexec_future_await(cuexec_future *future)
{
    cuexec_status status = cx_future_check(__func__, future);
    if (status != CUEXEC_OK)
        return status;
    cx_future_start(future);
    if (cx_future_is_ready(future) || !cannot_wait(future))
        return cuexec_future_drop(future);

    /* Code on another thread may finish meanwhile, and then its result must not be lost. */
    const struct future_class *class = future->class;
    status = cuexec_future_drop(future);
    return status == CUEXEC_E_CANCELLED ? refuse_wait(class) : status;
}

static const struct error *failure_of(const char *call, cuexec_future *future)
{
    if (cx_future_check(call, future) != CUEXEC_OK || !cx_future_is_ready(future))
        return NULL;
    return future->error.status == CUEXEC_OK ? NULL : &future->error;
}

const char *cuexec_future_message(cuexec_future *future)
{
    const struct error *error = failure_of(__func__, future);
    if (!error)
        return "";
    cx_error_mark_read(error);
    return cx_error_text(error);
}

cuexec_origin cuexec_future_origin(cuexec_future *future)
{
    const struct error *error = failure_of(__func__, future);
    return error ? error->origin : CUEXEC_ORIGIN_NONE;
}
