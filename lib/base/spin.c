#include "base/spin.h"

#include "base/clock.h"
#include "base/cpus.h"

#include <limits.h>
#include <sched.h>

/* A few times what a sleep and its wake-up cost. */
#define SPIN_TIME (160 * MICROSECOND)
/* Direct CUDA spins for as long as it waits. Beyond this, a late wake-up is a small share. */
#define LONG_SPIN_TIME (4 * MILLISECOND)
#define LONGEST_SPIN_TIME SECOND
/* A long spin offers its CPU to other threads this often. */
#define SLICE (20 * MICROSECOND)
/* One or two microseconds: enough for another core to answer, too little to be worth rationing. */
#define FREE_TURNS 32
#define MAX_PENALTY 127
/* A limit that allows only those. */
#define BRIEF 1
/* A crowd counts as dormant once few of it have woken during each of this many waits in a row. */
#define WAITS_UNTIL_DORMANT 8

static _Alignas(APART) atomic_uint spinning_guests, sleeping_guests, wake_ups;

/* Each failed spin in a row doubles the number of waits that this thread then sleeps through. */
static _Thread_local unsigned penalty, waits_to_skip;
/* What `wake_ups` would be if no other thread had woken since this one last looked. */
static _Thread_local unsigned wake_ups_known;

static bool spin_briefly(bool (*done)(void *), void *arg)
{
    for (int turn = 0; turn < FREE_TURNS; turn++) {
        if (done(arg))
            return true;
        cpu_relax();
    }
    return false;
}

static bool spin_until(uint64_t limit, bool (*done)(void *), void *arg)
{
    while (clock_now() < limit)
        if (spin_briefly(done, arg))
            return true;
    return false;
}

static unsigned cpus_for_guests(void)
{
    /* They leave a CPU each to an owner and a watcher. */
    return GREATER(cx_cpus(), 3) - 2;
}

static bool guests_are_crowded(void)
{
    return atomic_load_explicit(&spinning_guests, memory_order_relaxed) +
               atomic_load_explicit(&sleeping_guests, memory_order_relaxed) >
           cpus_for_guests();
}

/* Among more waiters than CPUs, one that spins keeps others from their turn to submit, and the
 * owner then has less to batch. Waiters that stay asleep need no CPU, so only wake-ups count. */
static bool crowd_is_busy(void)
{
    static _Thread_local unsigned waits_left;
    unsigned now = atomic_load_explicit(&wake_ups, memory_order_relaxed);
    bool many = now - wake_ups_known >= cpus_for_guests();
    wake_ups_known = now;
    waits_left = many ? WAITS_UNTIL_DORMANT : waits_left - (waits_left > 0);
    return waits_left && guests_are_crowded();
}

/* Also gives up when CPUs turn out not to be spare. */
static bool spin_politely(uint64_t limit, bool (*done)(void *), void *arg, bool *gave_up)
{
    for (uint64_t end = clock_after(SPIN_TIME);; end = clock_after(SLICE)) {
        if (spin_until(LESSER(end, limit), done, arg))
            return true;
        if (limit <= end)
            return false;
        sched_yield();
        *gave_up = guests_are_crowded() || clock_now() > end + SPIN_TIME;
        if (*gave_up)
            return false;
    }
}

bool cx_spin_on(uint64_t *limit, uint64_t deadline, bool (*done)(void *), void *arg)
{
    bool gave_up = false;
    if (!*limit)
        return false;
    if (*limit == BRIEF) {
        *limit = 0;
        return spin_briefly(done, arg);
    }
    if (spin_politely(LESSER(*limit, deadline), done, arg, &gave_up)) {
        penalty = 0;
        return true;
    }
    if (gave_up || *limit <= deadline) {
        waits_to_skip = penalty;
        penalty = LESSER(2 * penalty + 1, MAX_PENALTY);
        *limit = 0;
    }
    return false;
}

static bool spin_for(uint64_t time, uint64_t deadline, bool (*done)(void *), void *arg)
{
    return cx_spin_on(&(uint64_t){clock_after(time)}, deadline, done, arg);
}

/* Returns 0 for a wait that the thread sleeps through. */
static uint64_t time_to_spin(enum waiting waiting, bool is_long)
{
    if (waits_to_skip && waiting != WAITING_FOR_LATENCY) {
        waits_to_skip--;
        return 0;
    }
    if (!is_long || cx_cpus() < 3)
        return SPIN_TIME;
    return waiting == WAITING_FOR_LATENCY ? LONGEST_SPIN_TIME : LONG_SPIN_TIME;
}

uint64_t cx_spin_begin(enum waiting waiting)
{
    if (cx_cpus() < 2 || waiting == WAITING_FOR_CPU)
        return 0;
    /* Even a thread that sleeps through this wait looks for a moment. */
    uint64_t time = time_to_spin(waiting, true);
    return time ? clock_after(time) : BRIEF;
}

/* Where more guests wait than there are CPUs, those that spin share one short allowance of time. */
static bool spin_as_guest(uint64_t time, bool gives_way, uint64_t deadline, bool (*done)(void *),
                          void *arg)
{
    unsigned others = atomic_fetch_add_explicit(&spinning_guests, 1, memory_order_relaxed);
    bool finished =
        !(gives_way && crowd_is_busy()) && others < cpus_for_guests() &&
        spin_for(guests_are_crowded() ? SPIN_TIME / (others + 1) : time, deadline, done, arg);
    atomic_fetch_sub_explicit(&spinning_guests, 1, memory_order_relaxed);
    return finished;
}

bool cx_spin(enum spinner spinner, uint64_t deadline, bool (*done)(void *), void *arg)
{
    if (cx_cpus() < (spinner == SPINNER_WATCHER ? 3 : 2))
        return false;
    if (spin_briefly(done, arg))
        return true;
    uint64_t time = time_to_spin(WAITING_BALANCED, false);
    return time && (spinner == SPINNER_GUEST ? spin_as_guest(time, false, deadline, done, arg)
                                             : spin_for(time, deadline, done, arg));
}

bool cx_spin_waiting(enum waiting waiting, bool urgent, uint64_t deadline, bool (*done)(void *),
                     void *arg)
{
    if (cx_cpus() < 2 || waiting == WAITING_FOR_CPU)
        return false;
    if (spin_briefly(done, arg))
        return true;
    uint64_t time = time_to_spin(waiting, true);
    return time && spin_as_guest(time, !urgent, deadline, done, arg);
}

bool cx_spin_expecting(enum spinner spinner, uint64_t limit, bool (*done)(void *), void *arg)
{
    if (cx_cpus() < 2)
        return false;
    if (spinner != SPINNER_GUEST)
        return spin_until(limit, done, arg);
    bool alone = atomic_fetch_add_explicit(&spinning_guests, 1, memory_order_relaxed) == 0;
    bool finished = alone && spin_until(limit, done, arg);
    atomic_fetch_sub_explicit(&spinning_guests, 1, memory_order_relaxed);
    return finished;
}

void cx_spin_count_sleeper(bool asleep)
{
    atomic_fetch_add_explicit(&sleeping_guests, asleep ? 1 : UINT_MAX, memory_order_relaxed);
    if (asleep)
        return;
    atomic_fetch_add_explicit(&wake_ups, 1, memory_order_relaxed);
    wake_ups_known++;
}
