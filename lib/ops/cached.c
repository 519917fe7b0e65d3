/* Cached closures, which run once under capture. Later submissions launch that graph. */
#include "base/block.h"
#include "base/log.h"
#include "batch/instance.h"
#include "future/closure.h"
#include "ops/call.h"
#include "ops/closure_cache.h"
#include "ops/sync.h"

/* More than a library's call takes of the stack. */
#define SCRUBBED_BYTES ((size_t)128 << 10)

/* By then a chain would have been built, if one could be. */
#define LAUNCHES_BEFORE_CHAIN 8

struct cached_op {
    struct op op;
    struct closure_key key;
    const char *label;
    max_align_t context[];
};

static struct cached_op *cached_of(struct op *op)
{
    return CONTAINER_OF(op, struct cached_op, op);
}

static bool checks(const cuexec_stream *stream)
{
    return stream->runtime->options.flags & CUEXEC_RUNTIME_CHECK_CAPTURES;
}

/* Others may be using a shared handle, and their work must not be captured. */
static bool may_capture(cuexec_stream *stream)
{
    struct timeline *timeline = &stream->timeline;
    return (cx_stream_cache(stream)->capacity || checks(stream)) && !timeline->capturing &&
           !timeline->shared && cx_timeline_can_chain(timeline);
}

static const struct device_launch *as_node(struct op *op)
{
    if (op->stream->timeline.shared || checks(op->stream))
        return NULL;
    const struct cached_closure *entry = cx_closure_cache_find(op->stream, &cached_of(op)->key);
    return entry ? entry->node : NULL;
}

/* A kernel's arguments may have padding, which would differ by whatever was on the stack before. */
__attribute__((noinline)) static void scrub_stack(void)
{
    unsigned char below[SCRUBBED_BYTES];
    explicit_bzero(below, sizeof below);
}

/* Returns NULL if the stream has failed, or if `*begun` is false and the closure has not run. */
static struct device_graph *capture(cuexec_stream *stream, const struct stream_call *call,
                                    bool *begun)
{
    struct device_graph *graph = NULL;
    *begun = cx_timeline_begin_capture(&stream->timeline) == CUEXEC_OK;
    if (!*begun)
        return NULL;
    if (checks(stream))
        scrub_stack();
    cx_stream_fail(stream, cx_call_run_captured(stream, call, "cached"));
    if (cx_timeline_end_capture(&stream->timeline, &graph) != CUEXEC_OK &&
        !cx_stream_error(stream)) {
        cx_explain("cached closure \"%s\"", call->label ? call->label : "unlabelled");
        cx_stream_fail(stream, cx_stream_device_error(stream));
    }
    if (!graph || !cx_stream_error(stream))
        return graph;
    DEVICE(stream->runtime, graph_free, graph);
    return NULL;
}

/* One that can join a chain usually will, and needs no instance of its own. */
static void launch(cuexec_stream *stream, struct cached_closure *entry, struct device_graph *graph)
{
    bool awaits_chain = entry->node && entry->launches_alone < LAUNCHES_BEFORE_CHAIN;
    entry->launches_alone += awaits_chain;
    cuexec_status status = awaits_chain || graph != entry->graph
                               ? cx_instance_launch_once(&stream->timeline, graph)
                               : cx_instance_launch_kept(cx_stream_cache(stream), &stream->timeline,
                                                         graph, &entry->instances, 1);
    if (status != CUEXEC_OK) {
        cx_explain("launching a cached closure");
        cx_stream_fail(stream, cx_stream_device_error(stream));
    }
}

/* Returns false if the closure has not run. */
static bool run_first_time(cuexec_stream *stream, struct cached_closure *entry,
                           const struct stream_call *call)
{
    bool begun;
    struct device_graph *graph = capture(stream, call, &begun);
    if (!graph) {
        cx_closure_cache_remove(stream, entry);
        return begun;
    }
    if (checks(stream) && graph->single)
        cx_log(CUEXEC_LOG_WARNING,
               "cached closure \"%s\" allocates or frees, so its captures cannot be compared",
               call->label ? call->label : "unlabelled");
    if (!graph->once) {
        entry->graph = graph;
        entry->node = cx_graph_node_init(&entry->storage, graph);
    }
    launch(stream, entry, graph);
    if (!entry->graph)
        DEVICE(stream->runtime, graph_free, graph);
    return true;
}

static void compare(cuexec_stream *stream, const struct cached_closure *entry,
                    const struct stream_call *call)
{
    bool begun;
    struct device_graph *again = capture(stream, call, &begun);
    if (!again)
        return;
    /* Memory that a graph allocates has a new address in each capture. */
    if (again->contents != entry->graph->contents && !again->single) {
        (void)cx_refuse(
            CUEXEC_E_INVALID,
            "cached closure \"%s\" on stream \"%s\" has enqueued other work than before, "
            "so it depends on more than its context's bytes",
            call->label ? call->label : "unlabelled", stream->name);
        cx_stream_fail(stream, cx_error_last());
    }
    DEVICE(stream->runtime, graph_free, again);
}

static enum op_result issue_cached(cuexec_stream *stream, struct op *op)
{
    struct cached_op *cached = cached_of(op);
    const struct stream_call call = {cached->key.fn, cached->context, cached->label, op};
    bool captures = may_capture(stream);
    struct cached_closure *entry = captures ? cx_closure_cache_find(stream, &cached->key) : NULL;
    if (entry && entry->graph) {
        if (checks(stream))
            compare(stream, entry, &call);
        if (!cx_stream_error(stream))
            launch(stream, entry, entry->graph);
        return OP_DONE;
    }
    entry = captures && !entry ? cx_closure_cache_add(stream, &cached->key) : NULL;
    if (!entry || !run_first_time(stream, entry, &call))
        cx_stream_fail(stream, cx_call_run(stream, &call));
    return OP_DONE;
}

static void free_cached(struct op *op)
{
    cx_block_free(cached_of(op), sizeof(struct cached_op) + cached_of(op)->key.size);
}

static void complete_cached(cuexec_stream *stream, struct op *op)
{
    (void)stream;
    free_cached(op);
}

static uint64_t hash_of(cuexec_stream_fn fn, const unsigned char *bytes, size_t size)
{
    uint64_t hash = cache_key(size, (uintptr_t)fn);
    for (size_t at = 0; at < size; at += sizeof(uintptr_t)) {
        uintptr_t word = 0;
        memcpy(&word, bytes + at, LESSER(sizeof word, size - at));
        hash = cache_key(hash, word);
    }
    return hash;
}

cuexec_status cuexec_stream_call_cached(cuexec_stream *stream, cuexec_stream_fn fn,
                                        const void *context, size_t size)
{
    static const struct op_kind kind = {
        .node = as_node,
        .issue = issue_cached,
        .complete = complete_cached,
        .discard = free_cached,
        .enqueues = true,
        .bounded = true,
        .may_pass = true,
        .ends_graph = END_CLOSURE,
    };
    cuexec_status status = cx_stream_check(__func__, stream);
    if (status != CUEXEC_OK)
        return status;
    if (!fn || (size && !context)) {
        (void)cx_refuse_null(__func__, fn ? "context" : "fn");
        return cx_stream_refuse(stream);
    }
    struct cached_op *cached = size < PTRDIFF_MAX ? cx_block_new(sizeof *cached + size) : NULL;
    if (!cached)
        return stream_out_of_memory(__func__, stream);
    if (size)
        memcpy(cached->context, context, size);
    cached->key = (struct closure_key){fn, hash_of(fn, context, size), size, cached->context};
    cached->label = cx_label();
    status = cx_stream_submit(__func__, stream, &kind, &cached->op);
    if (status != CUEXEC_OK)
        free_cached(&cached->op);
    return status;
}

/* The driver releases a graph that is in flight when it ends. */
static void complete_forget(cuexec_stream *stream, struct op *op)
{
    cx_closure_cache_clear(stream);
    cx_sync_fence_and_arm(sync_of_op(op), cx_stream_outcome(stream));
}

cuexec_future *cuexec_stream_forget_cached(cuexec_stream *stream)
{
    static const struct op_kind kind = {
        .issue = cx_sync_issue, .complete = complete_forget, .ends_graph = END_SYNC};
    if (cx_stream_check(__func__, stream) != CUEXEC_OK)
        return cx_future_failed();
    struct sync *sync = cx_sync_new(&cx_sync_class, sizeof *sync, stream, false);
    if (!sync)
        return cx_future_not_synced();
    cx_sync_submit(__func__, sync, &kind);
    return &sync->armed.future;
}
