/* The watchdog samples the owner, so that a closure pays for no clock. */
#include "runtime/activity.h"

#include "base/clock.h"
#include "base/cpus.h"
#include "base/log.h"
#include "base/park.h"
#include "base/thread.h"

#define BUSY UINT64_C(1)
#define SAMPLES_PER_LIMIT 4

/* The values of `wake_flag`. */
enum {
    WATCHING,
    ASLEEP,
    STOPPING
};

void cx_activity_busy(struct activity *activity)
{
    uint64_t busy = atomic_load_explicit(&activity->busy, memory_order_relaxed);
    busy = (busy - (clock_now() & ~BUSY)) | BUSY;
    if (!activity->limit) {
        atomic_store_explicit(&activity->busy, busy, memory_order_relaxed);
        return;
    }
    /* The watchdog sets ASLEEP and then reads `busy`, so one of the two sees the other. */
    atomic_store(&activity->busy, busy);
    uint64_t asleep = ASLEEP;
    if (atomic_compare_exchange_strong(&activity->wake_flag, &asleep, WATCHING))
        cx_unpark(&activity->wake_flag);
}

static uint64_t busy_until_now(uint64_t busy)
{
    return busy & BUSY ? (busy + (clock_now() & ~BUSY)) & ~BUSY : busy;
}

void cx_activity_idle(struct activity *activity)
{
    uint64_t busy = atomic_load_explicit(&activity->busy, memory_order_relaxed);
    atomic_store_explicit(&activity->busy, busy_until_now(busy), memory_order_relaxed);
}

uint64_t cx_activity_busy_ns(struct activity *activity)
{
    /* This thread may lose its CPU before it reads the clock, and the owner go idle meanwhile. */
    uint64_t seen;
    uint64_t busy;
    do {
        seen = atomic_load(&activity->busy);
        busy = busy_until_now(seen);
    } while (seen & BUSY && seen != atomic_load(&activity->busy));
    /* It still counts too much if the owner has read the clock, and not yet said so. */
    uint64_t most = atomic_load(&activity->most_reported);
    while (most < busy && !atomic_compare_exchange_weak(&activity->most_reported, &most, busy))
        continue;
    return GREATER(most, busy);
}

uint64_t cx_activity_stuck_ns(struct activity *activity)
{
    uint64_t stuck = atomic_load(&activity->stuck_closure);
    uint64_t since = atomic_load(&activity->stuck_since);
    return stuck && stuck == atomic_load(&activity->closure) ? clock_now() - since : 0;
}

static void sleep_while_idle(struct activity *activity, uint64_t busy)
{
    uint64_t watching = WATCHING;
    if (!atomic_compare_exchange_strong(&activity->wake_flag, &watching, ASLEEP))
        return;
    uint64_t asleep = ASLEEP;
    if (atomic_load(&activity->busy) == busy)
        cx_park(&activity->wake_flag, ASLEEP, NEVER);
    else
        atomic_compare_exchange_strong(&activity->wake_flag, &asleep, WATCHING);
}

static void report(struct activity *activity, uint64_t closure, uint64_t since)
{
    const char *label = atomic_load(&activity->label);
    if (atomic_load(&activity->closure) != closure)
        return;
    atomic_store(&activity->stuck_since, since);
    atomic_store(&activity->stuck_closure, closure);
    cx_log(CUEXEC_LOG_WARNING, "closure \"%s\" has held the owner thread for %llu ms",
           label ? label : "unlabelled", (unsigned long long)((clock_now() - since) / MILLISECOND));
}

static void *watchdog_main(void *arg)
{
    struct activity *activity = arg;
    cx_thread_name("cuexec-watchdog");
    uint64_t period = GREATER(activity->limit / SAMPLES_PER_LIMIT, MILLISECOND);
    uint64_t seen = 0;
    uint64_t since = 0;
    for (uint64_t last_busy = 0; atomic_load(&activity->wake_flag) != STOPPING;) {
        cx_cpus_follow();
        uint64_t busy = atomic_load(&activity->busy);
        uint64_t closure = atomic_load(&activity->closure);
        if (closure != seen)
            since = clock_now();
        else if (closure && closure != atomic_load(&activity->stuck_closure) &&
                 clock_now() - since >= activity->limit)
            report(activity, closure, since);
        seen = closure;

        if (busy == last_busy && !(busy & BUSY))
            sleep_while_idle(activity, busy);
        cx_park(&activity->wake_flag, WATCHING, clock_after(period));
        last_busy = busy;
    }
    return NULL;
}

cuexec_status cx_watchdog_start(struct activity *activity, uint64_t limit)
{
    activity->limit = limit;
    cuexec_status status =
        limit ? cx_thread_start(watchdog_main, activity, &activity->thread) : CUEXEC_OK;
    if (status != CUEXEC_OK)
        activity->limit = 0;
    return status;
}

void cx_watchdog_stop(struct activity *activity)
{
    if (!activity->limit)
        return;
    atomic_store(&activity->wake_flag, STOPPING);
    cx_unpark(&activity->wake_flag);
    cx_thread_join(activity->thread);
}
