/* Launching equal requests of several streams as one graph. It takes those that are ready, and
 * never waits for more.
 *
 * The graph is a line of nodes on the first stream. Each request may start as soon as the last node
 * of the one before it has started.
 */
#include "sched/scheduler.h"

#define LONGEST_REQUEST 8
#define LARGEST_ARGS 512
/* Requests overlap only at their ends, so a longer graph keeps its first ones waiting. */
#define MOST_NODES 32
/* Bounds the search for company among streams with other work. */
#define STREAMS_SEARCHED 96
/* After a slow graph, each of its streams sends this many requests by itself. */
#define REQUESTS_ALONE 64

static bool may_join(cuexec_stream *stream)
{
    struct timeline *timeline = &stream->timeline;
    const struct op *first = op_of(stream->backlog.ops.first);
    if (!stream->coalesces || stream->gathering.alone || stream->gathering.singles ||
        stream->schedule.begun || !first->kind->enqueues || !cx_timeline_is_idle(timeline))
        return false;
    if (cx_word_was_slow(timeline->word.host)) {
        stream->gathering.alone = REQUESTS_ALONE;
        return false;
    }
    cx_stream_notice_refusals(stream, first->stamp);
    return cx_stream_can_issue(stream) && cx_timeline_can_chain(timeline);
}

/* Returns the length of the request at the head of the backlog, or 0 if that cannot be shared. */
static size_t gather_request(cuexec_stream *stream, const struct device_launch **nodes, size_t most)
{
    struct op *first = op_of(stream->backlog.ops.first);
    size_t count = 0;
    for (struct link *link = stream->backlog.ops.first; link; link = link->next) {
        struct op *op = op_of(link);
        if (!op->kind->node)
            return op->kind->fences ? count : 0;
        const struct device_launch *node =
            count < most && op->stamp == first->stamp ? op->kind->node(op) : NULL;
        if (!node || node->kernel->graph || node->kernel->args_size > LARGEST_ARGS)
            return 0;
        nodes[count++] = node;
        if (op->kind->fences)
            return count;
    }
    return 0;
}

/* Only equal requests share a graph, so that a mix of them needs few. */
static bool has_same_request(cuexec_stream *stream, const struct device_launch **nodes,
                             const struct device_launch *const *model, size_t length)
{
    if (!may_join(stream) || gather_request(stream, nodes, length) != length)
        return false;
    for (size_t i = 0; i < length; i++)
        if (nodes[i]->kernel != model[i]->kernel || nodes[i]->shape.flags != model[i]->shape.flags)
            return false;
    return true;
}

/* 1, 2, 3, 4, 6, 8, 12 or 16, so that few sizes recur. */
static size_t round_down(size_t count)
{
    return count <= 4 ? count : count < 8 ? count / 2 * 2 : count / 4 * 4;
}

static size_t find_company(cuexec_stream **streams, const struct device_launch **nodes,
                           size_t length)
{
    size_t most = LESSER(GROUP_MAX, MOST_NODES / length);
    size_t count = 1;
    struct node *node = streams[0]->schedule.node.next;
    for (int seen = 0; node && seen < STREAMS_SEARCHED && count < most; seen++, node = node->next) {
        streams[count] = CONTAINER_OF(node, cuexec_stream, schedule.node);
        count += has_same_request(streams[count], &nodes[count * length], nodes, length);
    }
    return round_down(count);
}

size_t cx_coalesce(cuexec_stream *leader, cuexec_stream **streams)
{
    struct scheduler *scheduler = leader->scheduler;
    const struct device_launch *nodes[MOST_NODES];
    if (!leader->schedule.node.next || !scheduler->cache.capacity || !may_join(leader))
        return 0;
    size_t length = gather_request(leader, nodes, LONGEST_REQUEST);
    streams[0] = leader;
    /* Copies alone need no SM, and a kernel that fills the GPU may be waiting for them. */
    size_t launches = cx_chain_count_launches(nodes, length);
    size_t count = length && launches ? find_company(streams, nodes, length) : 0;
    struct fence_group *group = count > 1 ? cx_group_new(&leader->timeline) : NULL;
    if (!group)
        return 0;

    struct device_launch firsts[GROUP_MAX];
    for (size_t i = 1; i < count; i++) {
        firsts[i] = *nodes[i * length];
        firsts[i].shape.flags |= LAUNCH_EARLY;
        nodes[i * length] = &firsts[i];
    }
    /* If the device refuses one request, each goes out by itself and only that one fails. */
    if (!cx_chain_launch_whole(&scheduler->chains, &leader->timeline, nodes, count * length)) {
        cx_group_discard(group);
        return 0;
    }
    struct timeline *timelines[GROUP_MAX];
    for (size_t i = 0; i < count; i++) {
        timelines[i] = &streams[i]->timeline;
        streams[i]->gathering.launched = length;
    }
    cx_group_fence(group, timelines, count);
    struct counters *counters = &leader->runtime->counters;
    count_graph(counters, count * length, END_SYNC);
    counter_add(&counters->launches_fused, count * launches);
    return count;
}
