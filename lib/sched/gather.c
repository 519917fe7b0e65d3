/* Gathering the operations at the head of a backlog into one graph. It takes what has piled up, and
 * waits for more only while a burst is being submitted. */
#include "base/clock.h"
#include "batch/instance.h"
#include "batch/slots.h"
#include "fence/budget.h"
#include "future/future.h"
#include "sched/scheduler.h"

/* Bounds the memory of a chain. One launch of any size still fits. */
#define CHAIN_ARGS_BYTES 32768
/* Bounds what its child graphs take of the driver's queue, since room is asked for only once. */
#define CHAIN_ENTRIES 128
/* The device runs a launch about four times as long as it takes to patch one in. So chains that
 * start short and grow by less than that keep it busy from the start. */
#define FIRST_CHAIN 8
#define CHAIN_GROWTH 4
/* A request's last few nodes are not worth a chain of their own. */
#define SHORTEST_TAIL 12
/* A pause of this many nanoseconds between two nodes ends a burst. */
#define BURST_GAP 700

/* A shorter run does not pay for its capture. Lengths are powers of two, so that few recur. */
#define SHORTEST_CAPTURE 4
#define LONGEST_CAPTURE 32

/* The operations at the head of a backlog that could go out as one. */
struct run {
    size_t count;
    enum graph_end end; /* why there are no more */
};

static struct op *next_op(const struct op *op)
{
    return op->work.item.link.next ? op_of(op->work.item.link.next) : NULL;
}

static enum graph_end ended_by(const struct op *next, bool at_limit)
{
    if (!next)
        return END_PAUSE;
    return at_limit && next->kind->ends_graph != END_SYNC ? END_LIMIT : next->kind->ends_graph;
}

static void count_run(cuexec_stream *stream, struct run run, size_t launched)
{
    count_graph(&stream->runtime->counters, launched, launched < run.count ? END_CACHE : run.end);
}

static bool may_chain(const cuexec_stream *stream)
{
    return stream->scheduler->cache.capacity && !stream->gathering.singles &&
           !stream->timeline.capturing;
}

static size_t longest_chain(const cuexec_stream *stream)
{
    return stream_is_outranked(stream) ? OUTRANKED_CHAIN : CHAIN_MAX;
}

/* Chains end at the same places in each request, so that the same ones serve again. While it serves
 * several streams, the owner's time counts for more than this one's start. */
static size_t usual_length(const cuexec_stream *stream)
{
    size_t offset = stream->gathering.offset;
    size_t longest = longest_chain(stream);
    size_t end = stream->scheduler->turns.crowd ? 0 : FIRST_CHAIN;
    if (end && end <= offset)
        end *= CHAIN_GROWTH;
    return end > offset ? LESSER(end - offset, longest) : longest - (offset - end) % longest;
}

static size_t with_tail(const cuexec_stream *stream, size_t usual)
{
    return LESSER(usual + SHORTEST_TAIL, longest_chain(stream));
}

/* Each piece that a burst is cut into costs a driver call, and a chain of a new length. So a burst
 * that is being submitted at this very moment may run to its end. */
bool cx_gather_lingers(cuexec_stream *stream)
{
    const struct backlog *backlog = &stream->backlog;
    const struct op_kind *last = op_of(backlog->ops.last)->kind;
    struct gathering *gathering = &stream->gathering;
    if (!stream->scheduler->turns.polling || !op_of(backlog->ops.first)->kind->node ||
        !last->node || last->fences || !may_chain(stream) ||
        backlog->appended - backlog->popped > with_tail(stream, usual_length(stream)))
        return false;
    uint64_t now = clock_now();
    if (gathering->seen_appended != backlog->appended) {
        gathering->seen_appended = backlog->appended;
        gathering->linger_until = now + BURST_GAP;
    }
    return now < gathering->linger_until;
}

void cx_gather_end_request(cuexec_stream *stream)
{
    struct gathering *gathering = &stream->gathering;
    gathering->alone -= gathering->alone && gathering->offset;
    gathering->offset = 0;
    gathering->after_kernel = false;
}

void cx_gather_complete_shared(cuexec_stream *stream)
{
    size_t count = stream->gathering.launched;
    stream->gathering.launched = 0;
    if (count)
        cx_backlog_complete(stream, count);
}

/* Returns why there are no more. */
static enum graph_end gather_nodes(cuexec_stream *stream, struct node_run *run)
{
    struct op *first = op_of(stream->backlog.ops.first);
    struct op *op = first;
    size_t usual = usual_length(stream);
    size_t most = with_tail(stream, usual);
    size_t bytes = 0;
    size_t entries = 0;
    bool too_large = false;
    for (; op && run->count < most && !run->fenced; op = next_op(op)) {
        const struct device_launch *node =
            op->kind->node && op->stamp == first->stamp ? op->kind->node(op) : NULL;
        if (!node)
            break;
        bytes += node->kernel->args_size;
        entries += node->kernel->graph ? node->kernel->graph->entries : 0;
        too_large = bytes > CHAIN_ARGS_BYTES || entries > CHAIN_ENTRIES;
        if (too_large)
            break;
        run->nodes[run->count++] = node;
        run->fenced = op->kind->fences;
    }
    run->fenced |= op && op->kind->fences && !op->kind->node;
    run->whole = op || run->fenced;
    if (run->fenced)
        return !op || op->kind->node ? END_SYNC : op->kind->ends_graph;
    if (run->count <= usual || (op && run->count < most))
        return ended_by(op, run->count == most || too_large);
    run->count = usual;
    run->whole = true;
    return END_LIMIT;
}

/* The library's own kernels need a free SM, which a copy engine does not. So they stand in for it
 * only beside the program's kernels. */
static bool is_beside_kernel(const cuexec_stream *stream, const struct node_run *run)
{
    size_t i = 0;
    while (i < run->count && run->nodes[i]->kernel->builtin)
        i++;
    return i < run->count || stream->gathering.after_kernel;
}

static bool issue_chain(cuexec_stream *stream)
{
    struct gathering *gathering = &stream->gathering;
    struct node_run nodes;
    struct run run = {0};
    nodes.count = 0;
    nodes.offset = gathering->offset;
    nodes.fenced = false;
    nodes.crowded = stream->scheduler->turns.crowd;
    if (may_chain(stream) && cx_timeline_can_chain(&stream->timeline))
        run.end = gather_nodes(stream, &nodes);
    size_t count = run.count = is_beside_kernel(stream, &nodes) ? nodes.count : 0;
    bool launched = count && cx_chain_launch(&stream->scheduler->chains, &stream->timeline,
                                             &gathering->last_attempt, &nodes, &count);
    gathering->after_kernel = launched && !nodes.nodes[count - 1]->kernel->builtin;
    if (!launched) {
        /* This one goes out singly. After a refusal by the device the whole run does, which finds
         * the operation at fault. */
        gathering->singles = GREATER(GREATER(gathering->singles, count), 1) - 1;
        gathering->offset++;
        return false;
    }
    count_run(stream, run, count);
    counter_add(&stream->runtime->counters.launches_fused,
                cx_chain_count_launches(nodes.nodes, count));
    gathering->offset += count;
    if (nodes.fenced && count == nodes.count)
        cx_gather_end_request(stream);
    cx_backlog_complete(stream, count);
    return true;
}

/* Also gives how many of them to capture, which may be 0, and the key of those. */
static struct run gather_capturable(const cuexec_stream *stream, size_t *length, uint64_t *key)
{
    const struct op *first = op_of(stream->backlog.ops.first);
    const struct op *op = first;
    size_t count = 0;
    uint64_t so_far = 0;
    for (; op && count < LONGEST_CAPTURE; op = next_op(op)) {
        if (!op->kind->capture_key || op->stamp != first->stamp)
            break;
        so_far = cache_key(so_far, op->kind->capture_key(op));
        if (++count >= SHORTEST_CAPTURE && (count & (count - 1)) == 0) {
            *length = count;
            *key = so_far;
        }
    }
    return (struct run){count, ended_by(op, count == LONGEST_CAPTURE)};
}

/* Returns how many have succeeded. */
static size_t run_captured(cuexec_stream *stream, size_t length, cuexec_future **futures)
{
    size_t count = 0;
    for (; count < length; count++) {
        /* The stream may have been cancelled while the one before ran. */
        cx_stream_notice_refusals(stream, op_of(stream->backlog.ops.first)->stamp);
        if (cx_stream_error(stream))
            break;
        struct op *op = cx_backlog_pop(stream, 1);
        futures[count] = op->kind->run_captured(stream, op);
        if (!futures[count])
            break;
    }
    return count;
}

/* With a `length` of 1, it leaves the cache alone. */
static struct error launch_capture(cuexec_stream *stream, uint64_t key, size_t length)
{
    struct graph_cache *cache = &stream->scheduler->cache;
    struct timeline *timeline = &stream->timeline;
    struct device_graph *graph = NULL;
    cuexec_status status = cx_timeline_end_capture(timeline, &graph);
    if (status == CUEXEC_OK) {
        status = length == 1 ? cx_instance_launch_once(timeline, graph)
                             : cx_instance_launch_batch(cache, timeline, graph, key, length);
        DEVICE(stream->runtime, graph_free, graph);
    } else if (length > 1) {
        cx_cache_pay(cache, length);
    }
    if (status == CUEXEC_OK)
        return NO_ERROR;
    cx_explain("a batch of capturable closures on stream \"%s\"", stream->name);
    struct error error = cx_error_last();
    cx_runtime_probe(stream->runtime);
    return error;
}

static bool issue_captured(cuexec_stream *stream)
{
    struct graph_cache *cache = &stream->scheduler->cache;
    struct timeline *timeline = &stream->timeline;
    /* Others may be using a shared handle, and their work must not be captured. */
    if (timeline->capturing || timeline->shared)
        return false;
    size_t length = 0;
    uint64_t key = 0;
    struct run run = gather_capturable(stream, &length, &key);
    cx_cache_earn(cache, length);
    /* Capturing each one alone shows every time whether it keeps the rules. */
    if (stream->runtime->options.flags & CUEXEC_RUNTIME_CHECK_CAPTURES)
        run.count = length = 1;
    else if (!length || !cx_cache_can_pay(cache, length) ||
             !cx_budget_can_spare(timeline, length) || !cx_slots_can_spare(cache))
        return false;
    if (cx_timeline_begin_capture(timeline) != CUEXEC_OK)
        return false;

    /* The futures are ready only when what was enqueued for them has reached the device. */
    cuexec_future *futures[LONGEST_CAPTURE];
    size_t count = run_captured(stream, length, futures);
    struct error error = launch_capture(stream, key, length);
    if (error.status == CUEXEC_OK)
        count_run(stream, count < length ? (struct run){count, END_OTHER} : run, count);
    for (size_t i = 0; i < count; i++)
        cx_future_finish(futures[i], cx_error_copy(&error));
    /* A closure that has spoilt the capture has said so itself. */
    if (cx_stream_error(stream))
        cx_error_mark_read(&error);
    cx_stream_fail(stream, error);
    return true;
}

bool cx_gather_issue(cuexec_stream *stream)
{
    const struct op_kind *kind = op_of(stream->backlog.ops.first)->kind;
    if (kind->node)
        return issue_chain(stream);
    cx_cache_earn(&stream->scheduler->cache, 1);
    stream->gathering.after_kernel = false;
    return kind->capture_key && issue_captured(stream);
}
