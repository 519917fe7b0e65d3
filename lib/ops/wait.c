#include "ops/wait.h"

#include "base/block.h"
#include "ops/recording.h"

#include <cuexec/event.h>

struct wait {
    struct op op;
    struct listener listener;
    struct recording_waiter
        waiter; /* its stream is NULL until it first joins the recording's list */
    unsigned flags;
    bool spares_budget; /* it waits on the host, and could wait on the device */
    /* Such a wait's wake-up comes as this, so that it can be called off while it is on its way. */
    struct async wake;
    bool called_off; /* that has happened, and it has not arrived yet */
    bool complete;   /* meanwhile the wait has left the backlog */
};

static struct wait *wait_of(struct op *op)
{
    return CONTAINER_OF(op, struct wait, op);
}

static void wait_free(struct wait *wait)
{
    cx_future_release(wait->listener.future);
    cx_block_free(wait, sizeof *wait);
}

static enum op_result pass_on(cuexec_stream *stream, const struct wait *wait,
                              const struct error *error)
{
    /* If what was waited for may not have finished, even the order is lost. */
    if (error->status != CUEXEC_OK &&
        (!(wait->flags & CUEXEC_WAIT_ORDER_ONLY) || error_is_unsynced(error)))
        cx_stream_fail(stream, cx_error_copy(error));
    return OP_DONE;
}

static bool is_given_up(cuexec_stream *stream, const struct wait *wait)
{
    return !(wait->flags & WAIT_FIRM) &&
           (runtime_fault(stream->runtime) || op_is_cancelled(&wait->op));
}

static enum op_result wait_on_host(cuexec_stream *stream, struct wait *wait)
{
    if (is_given_up(stream, wait))
        return OP_DONE;
    cx_future_listen(&wait->listener);
    return OP_WAIT_WAKE;
}

static enum op_result wait_until_issued(cuexec_stream *stream, struct wait *wait,
                                        struct recording *recording)
{
    if (wait->waiter.stream)
        list_remove(&recording->waiters, &wait->waiter.node);
    if (is_given_up(stream, wait))
        return OP_DONE;
    wait->waiter.stream = stream;
    list_append(&recording->waiters, &wait->waiter.node);
    return OP_WAIT_STREAM;
}

static enum op_result wait_on_device(cuexec_stream *stream, struct wait *wait,
                                     const struct recording *recording)
{
    struct timeline *timeline = &stream->timeline;
    if (!recording->event || cx_runtime_has_failed(stream->runtime))
        return wait_on_host(stream, wait);
    if (!cx_stream_has_room(stream))
        return OP_WAIT_ROOM;
    wait->spares_budget = cx_stream_should_wait_on_host(stream);
    if (wait->spares_budget || cx_timeline_check_handle(timeline) != CUEXEC_OK ||
        DEVICE(stream->runtime, event_wait, cx_timeline_enqueue(timeline),
               recording->event->handle) != CUEXEC_OK)
        return wait_on_host(stream, wait);
    cx_timeline_count(timeline, 1);
    return pass_on(stream, wait, &recording->outcome);
}

static enum op_result issue_wait(cuexec_stream *stream, struct op *op)
{
    struct wait *wait = wait_of(op);
    cuexec_future *future = wait->listener.future;
    struct recording *recording = cx_recording_of(future);
    if (cx_future_is_ready(future))
        return pass_on(stream, wait, &future->error);
    if (!recording || recording->sync.stream->runtime != stream->runtime)
        return wait_on_host(stream, wait);
    return recording->issued ? wait_on_device(stream, wait, recording)
                             : wait_until_issued(stream, wait, recording);
}

static cuexec_stream *recording_stream(struct op *op)
{
    return cx_recording_of(wait_of(op)->listener.future)->sync.stream;
}

/* Forcing must get past a wait that only spares the budget, also if its future is ready by now. */
static bool interrupt_wait(cuexec_stream *stream, struct op *op)
{
    struct wait *wait = wait_of(op);
    if (!wait->spares_budget)
        return is_given_up(stream, wait) && cx_future_unlisten(&wait->listener);
    wait->called_off = !cx_future_unlisten(&wait->listener);
    if (wait->called_off)
        cx_stream_retain(stream)->runtime->unfinished++;
    return true;
}

static void complete_wait(cuexec_stream *stream, struct op *op)
{
    (void)stream;
    struct wait *wait = wait_of(op);
    wait->complete = true;
    if (!wait->called_off)
        wait_free(wait);
}

static void run_wake(struct async *wake, cuexec_runtime *runtime)
{
    struct wait *wait = CONTAINER_OF(wake, struct wait, wake);
    cuexec_stream *stream = wait->op.stream;
    if (!wait->called_off) {
        cx_stream_wake(stream);
        return;
    }
    wait->called_off = false;
    if (wait->complete)
        wait_free(wait);
    runtime->unfinished--;
    cx_stream_release(stream);
}

static void future_ready(struct listener *listener)
{
    struct wait *wait = CONTAINER_OF(listener, struct wait, listener);
    if (wait->spares_budget)
        cx_runtime_post_async(wait->op.stream->runtime, &wait->wake, run_wake);
    else
        cx_stream_wake(wait->op.stream);
}

#define WAIT_KIND                                                                  \
    .issue = issue_wait, .blocker = recording_stream, .interrupt = interrupt_wait, \
    .complete = complete_wait

cuexec_status cx_stream_wait(const char *call, cuexec_stream *stream, cuexec_future *future,
                             unsigned flags)
{
    static const struct op_kind loose = {WAIT_KIND, .bounded = true};
    static const struct op_kind firm = {WAIT_KIND, .bounded = true, .on_host = true};
    static const struct op_kind unbounded = {WAIT_KIND, .on_host = true};
    const struct op_kind *kind = flags & WAIT_FIRM ? &firm : &loose;
    struct wait *wait = cx_block_new(sizeof *wait);
    if (!wait)
        return stream_out_of_memory(call, stream);
    *wait = (struct wait){
        .listener = {.future = cuexec_future_retain(future), .notify = future_ready},
        .flags = flags,
    };
    /* A lazy future of this very stream must go ahead of the wait. */
    cx_future_start(future);
    cuexec_status status =
        cx_stream_submit(call, stream, flags & WAIT_UNBOUNDED ? &unbounded : kind, &wait->op);
    if (status != CUEXEC_OK)
        wait_free(wait);
    return status;
}

cuexec_status cuexec_stream_wait_future(cuexec_stream *stream, cuexec_future *future,
                                        unsigned flags)
{
    cuexec_status status = cx_stream_check(__func__, stream);
    if (status != CUEXEC_OK)
        return status;
    if (cx_future_check(__func__, future) != CUEXEC_OK ||
        cx_flags_check(__func__, flags, CUEXEC_WAIT_ORDER_ONLY) != CUEXEC_OK)
        return cx_stream_refuse(stream);
    return cx_stream_wait(__func__, stream, future, flags);
}
