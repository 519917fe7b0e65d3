/* Finding streams, keeping them, and the checks that calls start with. */
#include "sched/stream.h"

#include "batch/instance.h"
#include "batch/slots.h"
#include "fence/poll.h"
#include "fence/progress.h"
#include "sched/scheduler.h"

#include <stdlib.h>

const struct scope_kind cx_held_scope;

cuexec_stream *cx_stream_retain(cuexec_stream *stream)
{
    refs_add(&stream->refs);
    return stream;
}

void cx_stream_release(cuexec_stream *stream)
{
    if (!refs_drop(&stream->refs))
        return;
    ASSERT(stream->schedule.state == STREAM_IDLE);
    if (stream->scheduler)
        cx_backlog_withdraw(stream);
    cx_stream_clear_error(stream);
    cx_runtime_release(stream->runtime);
    free(stream);
}

cuexec_status cx_stream_check(const char *call, const cuexec_stream *stream)
{
    if (!stream)
        return cx_refuse_null(call, "stream");
    return cx_runtime_check(call, stream->runtime);
}

cuexec_status cx_stream_check_runtime(const char *call, const cuexec_stream *stream,
                                      const cuexec_runtime *runtime, const char *what)
{
    if (runtime == stream->runtime)
        return CUEXEC_OK;
    return cx_refuse(CUEXEC_E_INVALID, "%s: the %s is of another runtime than stream \"%s\"", call,
                     what, stream->name);
}

cuexec_stream *cx_stream_next(const cuexec_runtime *runtime, const cuexec_stream *stream)
{
    if (!runtime->scheduler)
        return NULL;
    struct node *node =
        stream ? stream->timeline.node.next : runtime->scheduler->timelines.open.first;
    return node ? CONTAINER_OF(node, cuexec_stream, timeline.node) : NULL;
}

cuexec_stream *cx_stream_next_in(const cuexec_runtime *runtime, uint64_t sync_set,
                                 cuexec_stream *stream)
{
    if (!sync_set || !runtime->scheduler)
        return cx_stream_next(runtime, stream);
    struct tree_node *node = stream ? cx_tree_find_next(&stream->lifetime.in_sync_set)
                                    : cx_tree_find(&runtime->scheduler->sync_sets, sync_set);
    return node ? CONTAINER_OF(node, cuexec_stream, lifetime.in_sync_set) : NULL;
}

struct graph_cache *cx_stream_cache(const cuexec_stream *stream)
{
    return &stream->scheduler->cache;
}

void cx_streams_forget_kernel(cuexec_runtime *runtime, const struct device_kernel *kernel)
{
    if (!runtime->scheduler)
        return;
    cx_chains_forget(&runtime->scheduler->cache, kernel);
    cx_instances_drop_batches(&runtime->scheduler->cache);
    cx_timelines_forget(&runtime->scheduler->timelines, kernel);
}

void cx_streams_expect_delay(cuexec_runtime *runtime)
{
    if (runtime->scheduler)
        cx_poll_hand_over_all(&runtime->scheduler->timelines);
}

bool cx_streams_are_idle(cuexec_runtime *runtime)
{
    return !runtime->scheduler || cx_timelines_are_idle(&runtime->scheduler->timelines);
}

void cx_streams_prepare(cuexec_runtime *runtime)
{
    if (runtime->scheduler)
        cx_slots_top_up(&runtime->scheduler->cache);
}
