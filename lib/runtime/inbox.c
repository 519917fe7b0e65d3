#include "runtime/inbox.h"

#include "runtime/run.h"

/* Looking again gathers the rest of a burst that is being submitted, without waiting for it. */
#define TAKES_PER_TURN 4

static struct work *work_of(struct link *link)
{
    return CONTAINER_OF(link, struct work, item.link);
}

static void run_in_order(cuexec_runtime *runtime, struct link *link)
{
    while (link) {
        struct work *work = work_of(link);
        link = link->next;
        /* A future lies before its item, and a launch's arguments behind. */
        const char *ahead = work->item.neighbour;
        if (ahead) {
            __builtin_prefetch(ahead - CACHE_LINE, 1);
            __builtin_prefetch(ahead, 1);
            __builtin_prefetch(ahead + CACHE_LINE);
        }
        work->run(work, runtime);
    }
}

static size_t *deferred_count(cuexec_runtime *runtime, struct work *work)
{
    uint8_t submitter = cx_plain_submitter(work);
    if (submitter)
        return &runtime->inbox.closures[submitter];
    size_t *of_stream = runtime->scheduler_ops->identify(work).deferred;
    return of_stream ? of_stream : &runtime->inbox.others;
}

static bool may_pass(cuexec_runtime *runtime, struct work *work)
{
    const struct inbox *inbox = &runtime->inbox;
    if (cx_work_is_async(work))
        return true;
    struct stream_work found = runtime->scheduler_ops->identify(work);
    return found.urgent && !*found.deferred && !inbox->closures[found.submitter] && !inbox->others;
}

static void run_or_defer(cuexec_runtime *runtime, struct link *link)
{
    struct inbox *inbox = &runtime->inbox;
    while (link) {
        struct work *work = work_of(link);
        link = link->next;
        if (inbox->deferred.first ? may_pass(runtime, work) : !cx_plain_submitter(work)) {
            work->run(work, runtime);
        } else {
            ++*deferred_count(runtime, work);
            fifo_push(&inbox->deferred, &work->item.link);
        }
    }
}

/* It stops after a closure, which may have taken long. Only urgent streams can get new work while
 * one waits here, so that wait ends. */
static void run_deferred(cuexec_runtime *runtime)
{
    struct inbox *inbox = &runtime->inbox;
    for (bool is_closure = false; inbox->deferred.first && !is_closure;) {
        struct work *work = work_of(inbox->deferred.first);
        is_closure = cx_plain_submitter(work);
        if (is_closure && runtime->scheduler_ops->has_ordinary_work(runtime->scheduler))
            return;
        fifo_pop(&inbox->deferred);
        --*deferred_count(runtime, work);
        work->run(work, runtime);
    }
}

bool cx_inbox_run(cuexec_runtime *runtime)
{
    struct inbox *inbox = &runtime->inbox;
    int takes = 0;
    for (struct link *link; takes < TAKES_PER_TURN && (link = cx_queue_take(&runtime->queue));) {
        takes++;
        if (inbox->deferred.first || runtime_has_urgent(runtime))
            run_or_defer(runtime, link);
        else
            run_in_order(runtime, link);
    }
    bool any = takes || inbox->deferred.first;
    run_deferred(runtime);
    return any;
}
