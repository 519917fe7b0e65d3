/* The program's graphs.
 *
 * A graph has a stream of its own, which collects operations and queues none. A capture takes them
 * to the owner as one item, which issues them all while the device captures that stream. So no
 * capture is open while other work runs, and none can harm a stream of the program's.
 */
#include "base/park.h"
#include "memory/buffer.h"
#include "stream/capture.h"
#include "stream/instances.h"
#include "stream/sync.h"

#include <cuexec/graph.h>
#include <stdlib.h>

/* Graphs and versions are freed on the owner, or with the runtime if that has stopped. */
struct graphs {
    struct layer layer;
    cuexec_runtime *runtime;
    struct list graphs, versions;
};

struct cuexec_graph {
    cuexec_runtime *runtime; /* its stream keeps it, until the graph is destroyed */
    cuexec_stream *stream;
    atomic_bool capturing;
    uint64_t captures;      /* under `capturing` */
    struct version *latest; /* a reference, under cx_address_lock() of the graph */
    struct work destroy_work;

    /* The owner's. */
    struct graphs *all;
    struct node node;
    size_t holds; /* the program's, and one for each version */
    struct instances instances;
};

/* One capture. */
struct version {
    cuexec_graph *graph;
    uint64_t number;
    atomic_size_t
        refs; /* the graph's, and one for the capture and each replay until it is issued */
    struct collection collection;
    struct op last; /* stands behind the others, for the refusals after them */
    cuexec_future *future;
    struct work work, release_work;

    /* The owner's. */
    struct node node;
    void *device;
    struct error error;
};

struct replay {
    struct sync sync;
    struct version *version; /* NULL once it has been launched */
};

static void graph_unhold(cuexec_graph *graph)
{
    if (--graph->holds)
        return;
    cx_instances_clear(&graph->instances, graph->runtime);
    list_remove(&graph->all->graphs, &graph->node);
    free(graph);
}

static void version_free(struct version *version)
{
    cx_error_clear(&version->error);
    free(version);
}

static void run_release(struct work *work, cuexec_runtime *runtime)
{
    struct version *version = CONTAINER_OF(work, struct version, release_work);
    if (version->device)
        DEVICE(runtime, graph_free, version->device);
    list_remove(&version->graph->all->versions, &version->node);
    graph_unhold(version->graph);
    version_free(version);
}

static void version_release(struct version *version, cuexec_runtime *runtime)
{
    if (!version || !refs_drop(&version->refs))
        return;
    cx_buffers_let_go(&version->collection);
    version->release_work.run = run_release;
    cx_queue_push_late(&runtime->queue, &version->release_work.item);
}

static void graphs_stop(struct layer *layer)
{
    struct graphs *all = CONTAINER_OF(layer, struct graphs, layer);
    for (struct node *node = all->graphs.first; node; node = node->next)
        cx_instances_clear(&CONTAINER_OF(node, cuexec_graph, node)->instances, all->runtime);
    for (struct node *node = all->versions.first; node; node = node->next)
        if (CONTAINER_OF(node, struct version, node)->device)
            DEVICE(all->runtime, graph_free, CONTAINER_OF(node, struct version, node)->device);
}

static void graphs_free(struct layer *layer)
{
    struct graphs *all = CONTAINER_OF(layer, struct graphs, layer);
    for (struct node *node; (node = list_pop(&all->graphs));)
        free(CONTAINER_OF(node, cuexec_graph, node));
    for (struct node *node; (node = list_pop(&all->versions));)
        version_free(CONTAINER_OF(node, struct version, node));
    free(all);
}

static cuexec_status open_graph(void *arg)
{
    static const struct layer_ops ops = {.stop = graphs_stop, .free = graphs_free};
    cuexec_graph *graph = arg;
    cuexec_runtime *runtime = graph->runtime;
    if (!runtime->layers[LAYER_GRAPHS]) {
        struct graphs *made = malloc(sizeof *made);
        if (!made)
            return cx_refuse_in("keeping the graph", CUEXEC_E_NO_MEMORY);
        *made = (struct graphs){.layer.ops = &ops, .runtime = runtime};
        runtime->layers[LAYER_GRAPHS] = &made->layer;
    }
    cuexec_stream_options options = {sizeof options, "capture", .max_backlog = SIZE_MAX};
    cuexec_status status =
        cx_stream_new("making a stream", runtime, &options, GROUP_OF_GRAPHS, &graph->stream);
    if (status != CUEXEC_OK)
        return status;
    struct layer *layer = runtime->layers[LAYER_GRAPHS];
    graph->all = CONTAINER_OF(layer, struct graphs, layer);
    graph->holds = 1;
    list_append(&graph->all->graphs, &graph->node);
    return CUEXEC_OK;
}

cuexec_status cuexec_graph_new(cuexec_runtime *runtime, cuexec_graph **out)
{
    if (!out)
        return cx_refuse_null(__func__, "out");
    *out = NULL;
    cuexec_status status = cx_runtime_resolve(__func__, &runtime);
    if (status != CUEXEC_OK)
        return status;
    cuexec_graph *graph = calloc(1, sizeof *graph);
    if (!graph)
        return cx_refuse_in(__func__, CUEXEC_E_NO_MEMORY);
    graph->runtime = runtime;
    status = cx_runtime_call(__func__, runtime, open_graph, graph);
    if (status == CUEXEC_OK)
        *out = graph;
    else
        free(graph);
    return status;
}

static cuexec_status check(const char *call, const cuexec_graph *graph)
{
    return graph ? cx_runtime_check(call, graph->runtime) : cx_refuse_null(call, "graph");
}

static void run_destroy(struct work *work, cuexec_runtime *runtime)
{
    (void)runtime;
    graph_unhold(CONTAINER_OF(work, cuexec_graph, destroy_work));
}

cuexec_status cuexec_graph_destroy(cuexec_graph *graph)
{
    cuexec_status status = graph ? check(__func__, graph) : CUEXEC_OK;
    if (!graph || status != CUEXEC_OK)
        return status;
    if (atomic_load(&graph->capturing))
        return cx_refuse(CUEXEC_E_INVALID, "%s: the graph is being captured", __func__);
    cuexec_stream *stream = graph->stream;
    version_release(graph->latest, stream->runtime);
    graph->destroy_work.run = run_destroy;
    cx_queue_push_late(&stream->runtime->queue, &graph->destroy_work.item);
    cx_stream_destroy(stream);
    return CUEXEC_OK;
}

static void capture_on_device(struct version *version, cuexec_stream *stream)
{
    cuexec_runtime *runtime = stream->runtime;
    if (!cx_stream_error(stream) && !cx_stream_begin_capture(stream))
        cx_stream_device_failed(stream);
    for (struct link *link; (link = fifo_pop(&version->collection.ops));)
        cx_stream_append(stream, CONTAINER_OF(link, struct op, work.item.link));
    cx_stream_advance(stream, SIZE_MAX, true);
    cx_stream_notice_refusals(stream, &version->last);
    if (stream->capturing && cx_stream_end_capture(stream, &version->device) != CUEXEC_OK &&
        !runtime_fault(runtime) && stream->error.status == CUEXEC_OK)
        cx_stream_device_failed(stream);
}

static void run_capture(struct work *work, cuexec_runtime *runtime)
{
    struct version *version = CONTAINER_OF(work, struct version, work);
    cuexec_graph *graph = version->graph;
    cuexec_stream *stream = graph->stream;
    list_append(&graph->all->versions, &version->node);
    graph->holds++;

    cx_runtime_is_usable(runtime);
    cx_stream_mark(stream, version->collection.error);
    capture_on_device(version, stream);
    version->error = cx_stream_outcome(stream);
    cx_error_clear(&stream->error);
    cx_future_finish(version->future, cx_error_copy(&version->error));
    version_release(version, runtime);
}

static void collect(struct version *version, cuexec_capture_fn fn, void *arg)
{
    cuexec_stream *stream = version->graph->stream;
    cuexec_stream *outer = cx_role.stream;
    cx_stream_collect_into(stream, &version->collection);
    /* That makes a wait for one of its closures a deadlock which is noticed. */
    cx_role.stream = stream;
    cx_forget_last();
    int cancel_state = thread_defer_cancel();
    struct error error = cx_error_returned(fn(stream, arg), "capture function", NULL);
    thread_restore_cancel(cancel_state);
    cx_role.stream = outer;
    cx_stream_collect_into(stream, NULL);

    if (error.status != CUEXEC_OK) {
        cx_error_clear(&version->collection.error);
        version->collection.error = error;
    }
    version->last = (struct op){.stream = stream, .refusals = atomic_load(&stream->refusals)};
}

static void set_latest(cuexec_graph *graph, struct version *version)
{
    cx_address_lock(graph);
    struct version *previous = graph->latest;
    graph->latest = version;
    cx_address_unlock(graph);
    version_release(previous, graph->runtime);
}

/* Returns NULL, with the last error set, if the capture was refused. */
static struct version *capture(const char *call, cuexec_graph *graph, cuexec_future *future,
                               cuexec_capture_fn fn, void *arg)
{
    if (!fn)
        (void)cx_refuse_null(call, "fn");
    if (!fn || cx_runtime_admit(call, graph->runtime) != CUEXEC_OK)
        return NULL;
    struct version *version = future ? malloc(sizeof *version) : NULL;
    if (!version) {
        (void)cx_refuse_in(call, CUEXEC_E_NO_MEMORY);
        return NULL;
    }
    *version =
        (struct version){graph, ++graph->captures, 2, .future = future, .work.run = run_capture};
    collect(version, fn, arg);
    if (cx_runtime_post(call, graph->runtime, &version->work) == CUEXEC_OK)
        return version;
    cx_collection_discard(&version->collection);
    cx_buffers_let_go(&version->collection);
    free(version);
    (void)cx_refuse_in(call, CUEXEC_E_CLOSED);
    return NULL;
}

cuexec_future *cuexec_graph_capture(cuexec_graph *graph, cuexec_capture_fn fn, void *arg)
{
    static const struct future_class class = {.name = "a capture", PHASE_PENDING};
    if (check(__func__, graph) != CUEXEC_OK)
        return cx_future_failed();
    if (atomic_exchange(&graph->capturing, true)) {
        (void)cx_refuse(CUEXEC_E_INVALID, "%s: the graph is being captured already", __func__);
        return cx_future_failed();
    }
    cuexec_future *future = cx_future_new(&class, sizeof *future, false);
    struct version *version = capture(__func__, graph, future, fn, arg);
    if (future && !version)
        cx_future_refuse(future);
    /* After a refusal too, no replay may run what was to be replaced. */
    set_latest(graph, version);
    atomic_store(&graph->capturing, false);
    return future ? future : cx_future_no_memory();
}

static void launch(cuexec_stream *stream, struct version *version)
{
    bool built;
    if (version->error.status != CUEXEC_OK) {
        cx_stream_mark(stream, cx_error_within(&version->error, "graph", "capture"));
    } else if (cx_instances_launch(&version->graph->instances, stream, version->device, 0,
                                   version->number, &built) != CUEXEC_OK) {
        cx_explain("replaying a graph");
        cx_stream_device_failed(stream);
    }
}

static void issue_replay(cuexec_stream *stream, struct op *op)
{
    struct replay *replay = CONTAINER_OF(op, struct replay, sync.op);
    if (replay->version && cx_stream_can_issue(stream)) {
        if (!cx_timeline_has_room(stream))
            return;
        launch(stream, replay->version);
    }
    version_release(replay->version, stream->runtime);
    replay->version = NULL;
    if (!cx_timeline_require_ticket(stream, true))
        return;
    cx_stream_pop(stream);
    cx_sync_arm(&replay->sync, cx_stream_outcome(stream));
}

static struct version *latest_for(const char *call, const cuexec_stream *stream,
                                  cuexec_graph *graph)
{
    if (check(call, graph) != CUEXEC_OK ||
        cx_stream_check_runtime(call, stream, graph->runtime, "graph") != CUEXEC_OK)
        return NULL;
    cx_address_lock(graph);
    struct version *version = graph->latest;
    if (version)
        refs_add(&version->refs);
    cx_address_unlock(graph);
    if (!version)
        (void)cx_refuse(CUEXEC_E_INVALID, "%s: the graph holds no capture", call);
    return version;
}

cuexec_future *cuexec_stream_replay(cuexec_stream *stream, cuexec_graph *graph)
{
    static const struct op_kind kind = {issue_replay, .bounded = true};
    static const struct future_class class = {"a replay", SYNC_HOOKS, .clear = cx_sync_clear};
    if (cx_stream_check(__func__, stream) != CUEXEC_OK)
        return cx_future_failed();
    struct version *version = latest_for(__func__, stream, graph);
    if (!version) {
        cx_stream_refuse(stream);
        return cx_future_failed();
    }
    struct replay *replay = cx_sync_new(&class, sizeof *replay, stream, false);
    if (!replay) {
        cx_stream_out_of_memory(__func__, stream);
        version_release(version, stream->runtime);
        return cx_future_no_memory();
    }
    replay->version = version;
    cuexec_status status = cx_buffers_give(__func__, &version->collection, stream);
    if (status == CUEXEC_OK)
        status = cx_stream_submit(__func__, stream, &kind, &replay->sync.op);
    if (status != CUEXEC_OK)
        version_release(version, stream->runtime);
    return status == CUEXEC_OK ? &replay->sync.armed.future
                               : cx_future_refuse(&replay->sync.armed.future);
}
