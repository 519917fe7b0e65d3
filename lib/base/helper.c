/* Queued jobs are not handed out one thread each. While the queue is not empty, exactly one
 * dispatcher is on its way to it; it takes a job and, if more are left, starts the next dispatcher
 * first. A burst of short jobs is thus drained by a few threads, and no job can starve.
 *
 * Jobs that block need a thread each, and starting a thousand takes long. So while helpers are
 * stuck, every other job is taken from the new end of the queue, where it need not wait for all of
 * that.
 *
 * If no dispatcher can be started, all helpers may be waiting for the very jobs that are queued. So
 * one more thread stands by: it tries again until it works, and meanwhile runs the leaves itself.
 */
#include "base/helper.h"

#include "base/clock.h"
#include "base/cpus.h"
#include "base/deque.h"
#include "base/error.h"
#include "base/log.h"
#include "base/park.h"
#include "base/spin.h"
#include "base/thread.h"

#include <stdlib.h>

#define RETIRE_AFTER (2 * SECOND)
#define RETRY_AFTER (10 * MILLISECOND)
/* With this many helpers for each CPU, more are added only once the queue stands still. Those that
 * are busy then count as stuck, and not toward the crowd, until their jobs end. */
#define CROWD 8

struct helper {
    struct node node;           /* in pool.idle */
    _Atomic uint64_t wake_flag; /* 0, ASLEEP or CALLED; CALLED is set under the pool's lock */
    struct job *job;            /* what it was called for; NULL to look at the pool again */
    void (*after)(struct job *);
    uint64_t standstills; /* the pool's, when it got its job */
};

enum {
    ASLEEP = 1,
    CALLED = 2
};

static struct pool {
    pthread_mutex_t lock;
    struct list idle; /* the most recent first, so that the rest can retire */
    struct deque queue;
    struct fifo passed; /* the start of the queue, in which the standby has found no leaf */
    uint64_t taken;     /* jobs that have left the queue */
    uint64_t standstills;
    size_t threads, stuck;
    size_t reservations;
    void (*run_leaf)(struct job *);
    _Atomic uint64_t alarms; /* counts the calls for the standby */
    bool has_standby;
    bool dispatching;
    bool stalled; /* the log has been told that no thread could be added */
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void dispatch(struct job *);
static struct job dispatcher = {.run = dispatch};

static void reset_in_child(void)
{
    pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER};
}

AT_LOAD static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}

static bool is_called(void *helper)
{
    return atomic_load(&((struct helper *)helper)->wake_flag) & CALLED;
}

static void alert_standby(void)
{
    atomic_fetch_add(&pool.alarms, 1);
    cx_unpark(&pool.alarms);
}

static void run_job(struct job *job)
{
    job->run(job);
    cx_role = (struct role){0};
}

static bool has_jobs(void)
{
    return pool.passed.first || !deque_is_empty(&pool.queue);
}

static struct job *take_job(void)
{
    struct link *link = pool.stuck && pool.taken % 2 ? deque_pop_recent(&pool.queue) : NULL;
    if (!link)
        link = pool.passed.first ? fifo_pop(&pool.passed) : deque_pop_oldest(&pool.queue);
    pool.taken += link != NULL;
    return link ? CONTAINER_OF(link, struct job, link) : NULL;
}

/* Waits on the idle list to be called. Returns false if the thread has retired instead. */
static bool wait_for_call(struct helper *self)
{
    if (cx_spin(SPINNER_GUEST, NEVER, is_called, self))
        return true;
    for (uint64_t deadline = clock_after(RETIRE_AFTER);; deadline = NEVER) {
        if (atomic_fetch_or(&self->wake_flag, ASLEEP) & CALLED ||
            cx_park(&self->wake_flag, ASLEEP, deadline))
            return true;
        pthread_mutex_lock(&pool.lock);
        bool retires = !is_called(self) && (pool.threads > 1 || !pool.reservations);
        if (retires) {
            list_remove(&pool.idle, &self->node);
            if (--pool.threads == 0)
                alert_standby();
        }
        pthread_mutex_unlock(&pool.lock);
        if (retires)
            return false;
    }
}

static void *helper_main(void *arg)
{
    struct helper *self = arg;
    cx_thread_name("cuexec-helper");
    for (;;) {
        struct job *job = self->job;
        void (*after)(struct job *) = self->after;
        cx_cpus_follow();
        if (job)
            run_job(job);

        pthread_mutex_lock(&pool.lock);
        pool.stuck -= self->standstills != pool.standstills;
        self->standstills = pool.standstills;
        self->after = NULL;
        struct job *next = self->job = take_job();
        if (!next) {
            atomic_store(&self->wake_flag, 0);
            list_insert(&pool.idle, NULL, &self->node);
        }
        pthread_mutex_unlock(&pool.lock);

        if (after)
            after(job);
        if (!next && !wait_for_call(self))
            break;
    }
    free(self);
    return NULL;
}

static cuexec_status start_thread(void *(*run)(void *), void *arg)
{
    cx_cpus_expect_helper();
    return cx_thread_start(run, arg, NULL);
}

/* With the lock held, which it releases. */
static cuexec_status add_thread_and_unlock(struct job *job, void (*after)(struct job *))
{
    struct helper *helper = calloc(1, sizeof *helper);
    cuexec_status status;
    if (helper) {
        helper->job = job;
        helper->after = after;
        helper->standstills = pool.standstills;
        status = start_thread(helper_main, helper);
    } else {
        status = cx_refuse_in("starting a helper", CUEXEC_E_NO_MEMORY);
    }
    if (status == CUEXEC_OK) {
        pool.threads++;
        pool.stalled = false;
    } else {
        free(helper);
        pool.dispatching &= job != &dispatcher;
    }
    pthread_mutex_unlock(&pool.lock);
    return status;
}

static cuexec_status start_and_unlock(struct job *job, void (*after)(struct job *))
{
    struct node *node = list_pop(&pool.idle);
    if (!node)
        return add_thread_and_unlock(job, after);
    struct helper *helper = CONTAINER_OF(node, struct helper, node);
    helper->job = job;
    helper->after = after;
    helper->standstills = pool.standstills;
    bool asleep = atomic_fetch_or(&helper->wake_flag, CALLED) & ASLEEP;
    pthread_mutex_unlock(&pool.lock);
    if (asleep)
        cx_unpark(&helper->wake_flag);
    return CUEXEC_OK;
}

/* Returns false if one is needed and cannot be started. */
static bool try_dispatcher_and_unlock(void)
{
    if (!has_jobs() || pool.dispatching) {
        pthread_mutex_unlock(&pool.lock);
        return true;
    }
    pool.dispatching = true;
    return start_and_unlock(&dispatcher, NULL) == CUEXEC_OK;
}

static void send_dispatcher_and_unlock(void)
{
    if (try_dispatcher_and_unlock())
        return;
    alert_standby();
    pthread_mutex_lock(&pool.lock);
    bool known = pool.stalled;
    pool.stalled = true;
    pthread_mutex_unlock(&pool.lock);
    if (!known)
        cx_log(CUEXEC_LOG_WARNING, "%s; work waits for a busy helper", cuexec_last_message());
}

static struct job *take_leaf(void)
{
    struct job *leaf = NULL;
    pthread_mutex_lock(&pool.lock);
    for (struct link *link; !leaf && (link = deque_pop_oldest(&pool.queue));) {
        struct job *job = CONTAINER_OF(link, struct job, link);
        if (job->run == pool.run_leaf)
            leaf = job;
        else
            fifo_push(&pool.passed, link);
    }
    pthread_mutex_unlock(&pool.lock);
    return leaf;
}

static void *standby_main(void *unused)
{
    cx_thread_name("cuexec-standby");
    for (;;) {
        uint64_t alarms = atomic_load(&pool.alarms);
        cx_cpus_follow();
        pthread_mutex_lock(&pool.lock);
        if (!pool.threads && !pool.reservations)
            break;
        bool served = try_dispatcher_and_unlock();
        struct job *leaf = served ? NULL : take_leaf();
        if (leaf)
            run_job(leaf);
        else
            cx_park(&pool.alarms, alarms, served ? NEVER : clock_after(RETRY_AFTER));
    }
    pool.has_standby = false;
    pthread_mutex_unlock(&pool.lock);
    return unused;
}

static bool is_crowded(void)
{
    return !pool.idle.first && pool.threads - pool.stuck > (size_t)CROWD * GREATER(cx_cpus(), 8);
}

static void dispatch(struct job *self)
{
    (void)self;
    pthread_mutex_lock(&pool.lock);
    while (has_jobs() && is_crowded()) {
        uint64_t taken = pool.taken;
        pthread_mutex_unlock(&pool.lock);
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
        pthread_mutex_lock(&pool.lock);
        if (taken == pool.taken && !pool.idle.first) {
            pool.standstills++;
            pool.stuck = pool.threads;
        }
    }
    struct job *job = take_job();
    pool.dispatching = false;
    send_dispatcher_and_unlock();
    if (job)
        job->run(job);
}

void cx_helper_queue(struct job *job)
{
    pthread_mutex_lock(&pool.lock);
    deque_push(&pool.queue, &job->link);
    send_dispatcher_and_unlock();
}

void cx_helper_queue_leaf(struct job *job)
{
    pthread_mutex_lock(&pool.lock);
    pool.run_leaf = job->run;
    deque_push(&pool.queue, &job->link);
    send_dispatcher_and_unlock();
}

cuexec_status cx_helper_start(struct job *job, void (*after)(struct job *))
{
    pthread_mutex_lock(&pool.lock);
    return start_and_unlock(job, after);
}

cuexec_status cx_helper_reserve(void)
{
    pthread_mutex_lock(&pool.lock);
    pool.reservations++;
    cuexec_status status = pool.has_standby ? CUEXEC_OK : start_thread(standby_main, NULL);
    pool.has_standby = status == CUEXEC_OK;
    if (status == CUEXEC_OK && !pool.threads)
        status = add_thread_and_unlock(NULL, NULL);
    else
        pthread_mutex_unlock(&pool.lock);
    if (status != CUEXEC_OK)
        cx_helper_unreserve();
    return status;
}

void cx_helper_unreserve(void)
{
    pthread_mutex_lock(&pool.lock);
    if (!pool.threads)
        alert_standby();
    /* The helper that stayed sleeps without a deadline. Calling it gives it one. */
    if (--pool.reservations == 0 && pool.idle.first)
        start_and_unlock(NULL, NULL);
    else
        pthread_mutex_unlock(&pool.lock);
}
