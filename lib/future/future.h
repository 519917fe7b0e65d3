/* The inside of a future. Each kind of future starts with this struct.
 *
 * One atomic word holds the phase, four flags and two reference counts, so that each race is
 * settled by a single operation on it.
 *
 *   LAZY ──► QUEUED ──► RUNNING ──► DONE
 *     └────► PENDING ─► ARMED ───────┘
 *
 * A PENDING future with no fence goes straight to DONE, and a RUNNING one whose result comes later
 * to PENDING. A cancellation, or a fault while ARMED, passes through RUNNING.
 *
 * Whoever moves a future out of LAZY, QUEUED or ARMED has won it: a canceller and the owner cannot
 * both. Only the winner, or the producer of a PENDING future, writes `error`, and it is read only
 * after DONE.
 *
 * *Strong* references are those of the program and of combinators. When the future is DONE and has
 * none left it *retires*, which runs the destructor of a closure's context. *Weak* references keep
 * only the memory. All strong ones share one until retirement, and each queue or producer that
 * still points here has one.
 */
#ifndef CX_FUTURE_FUTURE_H
#define CX_FUTURE_FUTURE_H

#include "base/error.h"
#include "base/helper.h"
#include "base/list.h"
#include "base/scope.h"
#include "base/spin.h"

#include <cuexec/future.h>

/* Well within what the state word can count. */
#define MAX_WEAK_REFS (1 << 22)

enum phase {
    PHASE_LAZY,    /* not submitted */
    PHASE_QUEUED,  /* submitted, and can be cancelled */
    PHASE_PENDING, /* submitted, and cannot be */
    PHASE_RUNNING, /* a thread is running its code or writing its result */
    PHASE_ARMED,   /* its result is written, and stands once the device has passed its fence */
    PHASE_DONE,
};

/* Any function may be NULL. */
struct future_class {
    const char *name;
    enum phase submitted; /* QUEUED or PENDING */
    /* Submits a lazy future, and takes over the producer's weak reference. */
    void (*start)(cuexec_future *);
    /* Somebody now depends on being told when this ARMED future is done. */
    void (*awaited)(cuexec_future *);
    /* Its waiter expects it to be ready by then, and will probably submit more. */
    void (*imminent)(cuexec_future *, uint64_t by);
    /* Whether it cannot finish until the calling thread, by its scopes, moves on. */
    bool (*needs)(cuexec_future *);
    /* It has just been cancelled. */
    void (*cancelled)(cuexec_future *);
    /* Ends with cx_future_release_weak(), now or later. */
    void (*retire)(cuexec_future *);
    /* Releases what it refers to, just before its memory goes. */
    void (*clear)(cuexec_future *);
};

struct cuexec_future {
    _Atomic uint64_t state;
    const struct future_class *class;
    struct error error;
    struct list listeners; /* under cx_address_lock() of the future */
    uint32_t size;
    uint16_t generation;
    enum waiting waiting : 7; /* its maker may set these two */
    bool urgent : 1;
    uint8_t submitter; /* of a plain closure; it is here because this byte is free */
};

/* A future that the device completes, by writing at least `value` to `word`. */
struct fence_future {
    cuexec_future future;
    const _Atomic uint64_t *word; /* outlives the future */
    uint64_t value;
};

struct listener {
    struct node node;
    cuexec_future *future; /* a strong reference */
    /* Runs on whichever thread completes the future, so it must be brief and must not block. */
    void (*notify)(struct listener *);
};

/* Returns `size` bytes that start with a future, or NULL. It has one strong reference and, unless
 * it is lazy, the producer's weak one. The bytes after it are not initialized. */
void *cx_future_new(const struct future_class *, size_t size, bool lazy);

/* These never return NULL. The first carries the thread's last error; the others need no memory. */
cuexec_future *cx_future_failed(void);
cuexec_future *cx_future_ok(void);
cuexec_future *cx_future_no_memory(void);
cuexec_future *cx_future_not_synced(void);

/* Whether it is one of those. */
bool cx_future_is_refusal(const cuexec_future *);

/* The producer's side. */

/* QUEUED to RUNNING. If the future was cancelled, drops the producer's reference, and
 * returns false. */
bool cx_future_claim(cuexec_future *);
/* RUNNING to PENDING: its code has ended, and its result is yet to come. */
void cx_future_suspend(cuexec_future *);
/* RUNNING or PENDING to DONE. Takes the error, and drops the producer's reference. */
void cx_future_finish(cuexec_future *, struct error);
/* Finishes a future in any submitted phase, unless it was cancelled. */
void cx_future_abort(cuexec_future *, struct error);
/* Finishes a future that nobody can cancel now, lazy or not, with the thread's last error. */
cuexec_future *cx_future_refuse(cuexec_future *);
/* PENDING to ARMED. Returns whether anybody already depends on being told. */
bool cx_future_arm(struct fence_future *, struct error, const _Atomic uint64_t *word,
                   uint64_t value);
/* ARMED to DONE, if no waiter has done that: with `fault` instead of its result, unless that is
 * NULL. Drops the producer's reference, and returns whether anybody depended on being told. */
bool cx_future_conclude(cuexec_future *, const struct error *fault);
void cx_future_retain_weak(cuexec_future *);
void cx_future_release_weak(cuexec_future *);

/* The consumer's side. */

enum phase cx_future_phase(cuexec_future *);
/* Refuses NULL and an inherited future. */
cuexec_status cx_future_check(const char *call, cuexec_future *);
/* Submits it if it is lazy. */
void cx_future_start(cuexec_future *);
/* Whether it is DONE, which it becomes here if the device has passed its fence. */
bool cx_future_is_ready(cuexec_future *);
/* Sleeps until the state changes, unless the phase is no longer `phase`. Returns false at the
 * deadline, and once the process is exiting. */
bool cx_future_sleep(cuexec_future *, enum phase phase, uint64_t deadline);
/* Makes a strong reference from a weak one, for a future that has been submitted. */
bool cx_future_retain_unless_done(cuexec_future *);
/* Drops a strong reference. */
void cx_future_release(cuexec_future *);
/* The same, but only if the future is still lazy, and then says whether that was the last. */
bool cx_future_release_if_lazy(cuexec_future *, bool *last);
/* Keeps a future that has not started from ever doing so, and gives it `status`. */
bool cx_future_cancel(cuexec_future *, cuexec_status status);
/* Whether it cannot finish until the calling thread moves on. A weak reference is enough. */
bool cx_future_needs_this_thread(cuexec_future *);

/* Hands the result of a future that is ready to the program. */
cuexec_status cx_future_report(cuexec_future *);
/* Whether the program has read the failure of this very future, or has cancelled it. */
bool cx_future_was_observed(cuexec_future *);

/* If this thread is notifying listeners, has it run the job after them, and returns true. */
bool cx_future_postpone(struct job *);
/* Starts the listener's future, and has it notified once: at once, if the future is ready. */
void cx_future_listen(struct listener *);
/* Returns false if it is too late, and the listener has been or will be notified. */
bool cx_future_unlisten(struct listener *);

#endif
