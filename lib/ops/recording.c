#include "ops/recording.h"

#include "base/log.h"

static struct recording *recording_of(struct op *op)
{
    return CONTAINER_OF(op, struct recording, sync.op);
}

static void record_native(cuexec_stream *stream, struct recording *recording)
{
    struct timeline *timeline = &stream->timeline;
    struct native_event *event = cx_native_event_take(stream->runtime, recording->timed);
    if (event && cx_timeline_check_handle(timeline) == CUEXEC_OK &&
        DEVICE(stream->runtime, event_record, cx_timeline_handle(timeline), event->handle) ==
            CUEXEC_OK) {
        cx_timeline_count(timeline, 1);
        recording->event = event;
        return;
    }
    cx_log(CUEXEC_LOG_DEBUG, "a recording has no native event: %s", cuexec_last_message());
    cx_native_event_give(event);
}

static enum op_result issue_recording(cuexec_stream *stream, struct op *op)
{
    if (!cx_stream_has_room(stream))
        return OP_WAIT_ROOM;
    if (!recording_of(op)->event && !cx_runtime_has_failed(stream->runtime))
        record_native(stream, recording_of(op));
    return cx_timeline_require_fence(&stream->timeline, ALL_WORK) ? OP_DONE : OP_WAIT_HANDLE;
}

static void complete_recording(cuexec_stream *stream, struct op *op)
{
    struct recording *recording = recording_of(op);
    if (recording->outcome.status == CUEXEC_OK)
        recording->outcome = cx_stream_outcome(stream);
    recording->issued = true;
    for (struct node *node; (node = list_pop(&recording->waiters));)
        cx_stream_unblock(CONTAINER_OF(node, struct recording_waiter, node)->stream);
    cx_sync_arm(&recording->sync, cx_error_copy(&recording->outcome));
}

static void recording_clear(cuexec_future *future)
{
    struct recording *recording = CONTAINER_OF(future, struct recording, sync.armed.future);
    cx_error_clear(&recording->outcome);
    cx_native_event_give(recording->event);
    if (recording->sync.stream)
        cx_sync_clear(future);
}

static const struct future_class recording_class = {"an event", SYNC_HOOKS,
                                                    .clear = recording_clear};

struct recording *cx_recording_of(cuexec_future *future)
{
    if (future->class != &recording_class)
        return NULL;
    return CONTAINER_OF(future, struct recording, sync.armed.future);
}

struct recording *cx_recording_new(bool timed)
{
    struct recording *recording = cx_future_new(&recording_class, sizeof *recording, false);
    if (recording) {
        recording->sync.stream = NULL;
        recording->timed = timed;
        recording->issued = false;
        recording->outcome = NO_ERROR;
        recording->event = NULL;
        recording->waiters = (struct list){0};
    }
    return recording;
}

cuexec_status cx_recording_submit(const char *call, struct recording *recording,
                                  cuexec_stream *stream, bool bounded)
{
    static const struct op_kind kinds[] = {
        {.issue = issue_recording, .complete = complete_recording},
        {.issue = issue_recording, .complete = complete_recording, .bounded = true},
    };
    recording->sync.stream = cx_stream_retain(stream);
    /* A refusal would tell the waiters that the host is done with the stream's memory. */
    bool must_queue = runtime_fault(stream->runtime) && stream_uses_host(stream);
    cuexec_status status =
        cx_stream_submit(call, stream, &kinds[bounded && !must_queue], &recording->sync.op);
    if (status == CUEXEC_OK)
        return CUEXEC_OK;
    struct error error = cx_error_last();
    cx_error_mark_read(&error);
    if (bounded || !error_is_unsynced(&error)) {
        error.status = CUEXEC_E_NOT_SYNCED;
        error.origin = CUEXEC_ORIGIN_LIBRARY;
    }
    cx_future_finish(recording_future(recording), error);
    return status;
}

cuexec_future *cx_stream_record(const char *call, cuexec_stream *stream, bool timed, bool bounded,
                                cuexec_status *status)
{
    struct recording *recording = cx_recording_new(timed);
    if (!recording) {
        *status = stream_out_of_memory(call, stream);
        return cx_future_not_synced();
    }
    stream_set_waiting(stream, recording_future(recording));
    *status = cx_recording_submit(call, recording, stream, bounded);
    return recording_future(recording);
}
