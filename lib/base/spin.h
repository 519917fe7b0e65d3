/* Spinning before a sleep. A thread earns it by spins that succeeded, where there is a CPU for it.
 */
#ifndef CX_BASE_SPIN_H
#define CX_BASE_SPIN_H

#include "base/common.h"

/* In the order in which they get a CPU to spin on. */
enum spinner {
    SPINNER_OWNER,
    SPINNER_GUEST, /* a waiter or a helper */
    SPINNER_WATCHER,
};

/* What a runtime asks of the threads that wait for it. */
enum waiting {
    WAITING_BALANCED,
    WAITING_FOR_LATENCY,
    WAITING_FOR_CPU,
};

/* Calls `done` until it is true, briefly, and returns false if the caller should sleep instead. */
bool cx_spin(enum spinner, uint64_t deadline, bool (*done)(void *), void *arg);
/* The same for a thread that waits for a future. While CPUs are spare it spins for longer.
 * While more waiters take turns than there are CPUs, it only looks, unless it is `urgent`. */
bool cx_spin_waiting(enum waiting, bool urgent, uint64_t deadline, bool (*done)(void *), void *arg);

/* An owner's timers interrupt its spin. The first gives the time at which a new one ends, or 0. The
 * second spins until the earlier of the two times, and clears `*limit` once that spin has failed.
 */
uint64_t cx_spin_begin(enum waiting);
bool cx_spin_on(uint64_t *limit, uint64_t deadline, bool (*done)(void *), void *arg);

/* Spins until `limit` for something that is expected by then. One guest at a time may. */
bool cx_spin_expecting(enum spinner, uint64_t limit, bool (*done)(void *), void *arg);

/* A waiter says when it goes to sleep and when it has woken. */
void cx_spin_count_sleeper(bool asleep);

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

#endif
