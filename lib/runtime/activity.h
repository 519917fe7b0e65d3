/* What the owner thread is doing, for other threads to see: its busy time, and the watchdog. */
#ifndef CX_RUNTIME_ACTIVITY_H
#define CX_RUNTIME_ACTIVITY_H

#include "base/common.h"

#include <pthread.h>

struct activity {
    /* The owner writes these. */
    _Atomic uint64_t busy;    /* nanoseconds so far; while the low bit is set, less the clock */
    _Atomic uint64_t closure; /* the number of the one that is running, or 0 */
    const char *_Atomic label;
    uint64_t closures;

    uint64_t limit; /* 0 if there is no watchdog */
    pthread_t thread;
    _Atomic uint64_t wake_flag;
    _Atomic uint64_t stuck_closure, stuck_since; /* the watchdog writes these */
    _Atomic uint64_t most_reported;              /* of the busy time; its readers write it */
};

cuexec_status cx_watchdog_start(struct activity *, uint64_t limit);
void cx_watchdog_stop(struct activity *);

/* From any thread. The busy time never falls. */
uint64_t cx_activity_busy_ns(struct activity *);
uint64_t cx_activity_stuck_ns(struct activity *);

/* On the owner thread, in turn. It starts idle. */
void cx_activity_busy(struct activity *);
void cx_activity_idle(struct activity *);

static inline void activity_enter_closure(struct activity *activity, const char *label)
{
    atomic_store_explicit(&activity->label, label, memory_order_release);
    atomic_store_explicit(&activity->closure, ++activity->closures, memory_order_release);
}

static inline void activity_leave_closure(struct activity *activity)
{
    atomic_store_explicit(&activity->closure, 0, memory_order_release);
}

#endif
