/* The inside of a runtime, and what upper layers can ask of its owner thread. */
#ifndef CX_RUNTIME_RUNTIME_H
#define CX_RUNTIME_RUNTIME_H

#include "base/affinity.h"
#include "base/bound.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/queue.h"
#include "base/scope.h"
#include "base/spin.h"
#include "base/wait_group.h"
#include "device/device.h"
#include "runtime/activity.h"
#include "runtime/counters.h"
#include "runtime/cudart.h"

#include <cuexec/future.h>

/* Something for the owner thread to do. */
struct work {
    struct item item;
    void (*run)(struct work *, cuexec_runtime *);
};

/* Work that any number of threads may ask for at once. It runs at least once after each request,
 * and has no place in the order of posting. */
struct async {
    struct work work;
    void (*run)(struct async *, cuexec_runtime *);
    atomic_bool posted;
};

/* A call on the owner thread at a later time. All zeros is one that is not running. */
struct timer {
    struct heap_node node;
    void (*expired)(struct timer *);
};

/* inbox.c: posted work that the owner has taken and not yet run. */
struct inbox {
    struct fifo deferred;
    size_t closures[UINT8_MAX + 1]; /* the plain ones among it, by cx_submitter() */
    size_t others;                  /* what is neither such a closure nor a stream's */
};

/* What a piece of posted work is to a stream. All zeros is nothing. */
struct stream_work {
    size_t *deferred;  /* counts that stream's work in the inbox */
    bool urgent;       /* it may pass other streams' work, and plain closures */
    uint8_t submitter; /* but for those of this thread; 0 for none */
};

struct scheduler;

enum flush {
    FLUSH_WITHIN_BUDGET,
    /* For a plain closure, which may enqueue on shared handles and may take any time. */
    FLUSH_FOR_CLOSURE,
};

/* The streams' part of the owner's loop. */
struct scheduler_ops {
    /* Gives some streams a turn. Returns whether more are ready. */
    bool (*run)(struct scheduler *);
    /* Hands the driver what has been submitted so far, as far as nothing holds it. */
    void (*flush)(struct scheduler *, enum flush);
    /* Adds the work that is in flight to the thread's last message. */
    void (*describe)(struct scheduler *);
    /* No more work will be accepted. */
    void (*close)(struct scheduler *);
    /* Whether any stream is above the default priority, and whether any other is ready. */
    bool (*has_urgent)(const struct scheduler *);
    bool (*has_ordinary_work)(const struct scheduler *);
    struct stream_work (*identify)(struct work *);
};

enum stage {
    STAGE_STARTING,
    STAGE_RUNNING,
    STAGE_OFF_DEVICE, /* the owner will make no further call to the device */
};

/* Streams and lazy futures hold references, so this struct outlives cuexec_runtime_destroy(). The
 * owner thread and the device do not. */
struct cuexec_runtime {
    /* Constant once it has started. Only the owner uses `device`. */
    cuexec_runtime_options options; /* with `device` resolved, and without `cpus` */
    cpu_set_t cpus;
    struct device *device;
    enum waiting waiting;
    pthread_t owner;
    uint16_t generation;

    /* The owner writes `fault` once, and then sets `failed`. */
    atomic_bool failed;
    struct error fault;

    struct module *_Atomic modules; /* any thread adds one; see runtime/module.h */

    _Alignas(APART) struct queue queue;
    struct bound closures;

    /* Only the owner writes these. */
    _Alignas(APART) struct scheduler *scheduler; /* NULL until there is a stream */
    const struct scheduler_ops *scheduler_ops;
    struct heap timers;
    size_t unfinished; /* streams, frees and wake-ups that the loop must outlive */
    bool closing;
    uint64_t awake_until;
    uint64_t spin_until; /* since the last work that was posted; 0 once that spin has failed */
    struct counters counters;
    struct activity activity;
    struct inbox inbox;
    struct cudart_caller cudart_caller;

    /* Any thread writes these. */
    _Alignas(APART) atomic_size_t refs;
    struct wait_group jobs; /* the owner's life, and jobs on helpers; destroying waits for them */
    _Atomic uint64_t expected_by;
    struct async expect;
    pthread_mutex_t tracked_lock;
    struct list tracked; /* see runtime/tracked.h */

    _Atomic uint64_t stage; /* an enum stage, which the owner advances */
    struct work close_work, exit_work;
    struct node node; /* among the live runtimes, under the lock in exit.c */
};

/* From any thread. */

/* Refuses an inherited runtime. */
cuexec_status cx_runtime_check(const char *call, const cuexec_runtime *);
/* Turns NULL into the default runtime, and refuses an inherited one. */
cuexec_status cx_runtime_resolve(const char *call, cuexec_runtime **);
/* Refuses new work during exit, and after a fault: with that, until the runtime is closed. */
cuexec_status cx_runtime_admit(const char *call, cuexec_runtime *);

cuexec_runtime *cx_runtime_retain(cuexec_runtime *);
void cx_runtime_release(cuexec_runtime *);

enum admission {
    NEW_WORK,  /* refused once the runtime is closed */
    FOLLOW_UP, /* finishes accepted work, and is refused only once the owner has left its loop */
};

/* The one way to hand work to the owner thread, which runs it in the order of posting. Returns
 * false if it is refused. Once it is accepted, the runtime may be gone. */
static inline bool runtime_post(cuexec_runtime *runtime, struct work *work,
                                void (*run)(struct work *, cuexec_runtime *),
                                enum admission admission)
{
    work->run = run;
    return (admission == NEW_WORK ? cx_queue_push : cx_queue_push_late)(&runtime->queue,
                                                                        &work->item);
}

/* Posts new work, and sets the last error if that is refused. */
static inline cuexec_status runtime_submit(const char *call, cuexec_runtime *runtime,
                                           struct work *work,
                                           void (*run)(struct work *, cuexec_runtime *))
{
    return runtime_post(runtime, work, run, NEW_WORK) ? CUEXEC_OK
                                                      : cx_refuse_in(call, CUEXEC_E_CLOSED);
}

/* Posts it as a follow-up, unless it is waiting to run already. Returns whether it did. */
bool cx_runtime_post_async(cuexec_runtime *, struct async *,
                           void (*run)(struct async *, cuexec_runtime *));
bool cx_work_is_async(const struct work *);
/* Posts library code, past the queue's bound, and waits for it. `fn` sets the last error if it
 * fails, and the caller gets that. */
cuexec_status cx_runtime_call(const char *call, cuexec_runtime *, cuexec_fn fn, void *arg);
/* A number above 0 for the calling thread. Of many threads, some share one. */
uint8_t cx_submitter(void);
/* Keeps the owner awake until `by`, for work that is about to come. */
void cx_runtime_expect(cuexec_runtime *, uint64_t by);

static inline bool runtime_is_owner(const cuexec_runtime *runtime)
{
    return cx_role.duty == DUTY_OWNER && cx_role.jobs == &runtime->jobs;
}

/* The runtime whose owner this thread is, or NULL. */
static inline cuexec_runtime *runtime_of_owner(void)
{
    return cx_role.duty == DUTY_OWNER ? CONTAINER_OF(cx_role.jobs, cuexec_runtime, jobs) : NULL;
}

#define ASSERT_OWNER(runtime) ASSERT(runtime_is_owner(runtime))

/* A thread is in this scope while destroying the runtime would wait for it. */
static inline void runtime_enter_scope(const cuexec_runtime *runtime, struct scope *scope)
{
    scope_enter(scope, NULL, &runtime->jobs);
}

static inline bool runtime_is_in_scope(const cuexec_runtime *runtime)
{
    return scope_includes(&runtime->jobs);
}

/* The fault, or NULL. */
__attribute__((nonnull)) static inline const struct error *runtime_fault(cuexec_runtime *runtime)
{
    return atomic_load_explicit(&runtime->failed, memory_order_acquire) ? &runtime->fault : NULL;
}

/* On the owner thread. */

void cx_timer_start(cuexec_runtime *, struct timer *, uint64_t ns, void (*expired)(struct timer *));

static inline bool timer_is_running(const struct timer *timer)
{
    return timer->node.from != NULL;
}

/* Returns whether it was running. */
bool cx_timer_stop(cuexec_runtime *, struct timer *);
/* Calls up to `most` of those that have expired. */
void cx_timers_run(cuexec_runtime *, size_t most);

static inline bool runtime_has_urgent(const cuexec_runtime *runtime)
{
    return runtime->scheduler && runtime->scheduler_ops->has_urgent(runtime->scheduler);
}

/* Hands the driver what has been submitted to streams so far. */
static inline void runtime_flush(cuexec_runtime *runtime, enum flush flush)
{
    if (runtime->scheduler)
        runtime->scheduler_ops->flush(runtime->scheduler, flush);
}

/* Whether the runtime has failed. Exit counts as a fault, with the code CUEXEC_E_CLOSED. */
bool cx_runtime_has_failed(cuexec_runtime *);
/* The opposite, after also checking that the device has not been reset. */
bool cx_runtime_is_usable(cuexec_runtime *);
/* Asks the device whether it has faulted, and fails the runtime if so. */
void cx_runtime_probe(cuexec_runtime *);
/* Runs library code that needs the device, unless the runtime has failed. `fn` sets the last error
 * if it fails, and the device is then asked whether a fault was the cause. */
struct error cx_runtime_attempt(cuexec_runtime *, cuexec_fn fn, void *arg);
/* Fails the runtime for good with the thread's last error, unless it has failed before. */
void cx_runtime_fail(cuexec_runtime *);
void cx_runtime_set_stage(cuexec_runtime *, enum stage);

/* These bracket a closure. `id` is what the profiler knows its submission by. */
void cx_runtime_begin_closure(cuexec_runtime *, const char *label, const void *id);
void cx_runtime_end_closure(cuexec_runtime *);
/* Undoes what a closure may have left behind. If it failed, the device is asked why. */
void cx_runtime_restore(cuexec_runtime *, const char *label, bool failed);

/* Calls an entry of the device's table. */
#define DEVICE(runtime, call, ...)                                             \
    (ASSERT_OWNER(runtime), counter_add(&(runtime)->counters.driver_calls, 1), \
     (runtime)->device->ops->call((runtime)->device, __VA_ARGS__))

#endif
