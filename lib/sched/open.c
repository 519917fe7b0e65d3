/* Opening and closing streams, and the scheduler that starts with a runtime's first. */
#include "base/block.h"
#include "base/sized.h"
#include "batch/slots.h"
#include "sched/scheduler.h"

#include <stdio.h>

static enum op_result issue_close(cuexec_stream *stream, struct op *op)
{
    (void)op;
    /* Meanwhile a write may have followed its last fence, which would spoil the word's next use. */
    if (stream->lifetime.draining)
        return runtime_fault(stream->runtime) || timeline_has_passed_fences(&stream->timeline)
                   ? OP_DONE
                   : OP_WAIT_FENCE;
    /* A wrapped handle may be gone by now, unless it has work of ours that no fence covers. */
    if (!cx_timeline_require_fence(&stream->timeline,
                                   stream->timeline.wrapped ? OWN_WORK : ALL_WORK))
        return OP_WAIT_HANDLE;
    stream->lifetime.draining = true;
    return OP_WAIT_FENCE;
}

/* The watcher has run the stream's last callback, and the owner all that the watcher has posted. */
static void complete_close(cuexec_stream *stream, struct op *op)
{
    (void)op;
    if (stream->attachment)
        stream->attachment->close(stream);
    if (stream_sync_set(stream))
        cx_tree_remove(&stream->scheduler->sync_sets, &stream->lifetime.in_sync_set, NULL);
    cx_sharing_end(stream);
    cx_timeline_close(&stream->timeline);
}

static void close_behind_backlog(cuexec_stream *stream)
{
    static const struct op_kind kind = {
        .issue = issue_close, .complete = complete_close, .unstamped = true};
    struct op *op = &stream->lifetime.close_op;
    if (op->kind)
        return;
    *op = (struct op){.stream = stream, .kind = &kind};
    cx_stream_append(op);
}

static void close_all(struct scheduler *scheduler)
{
    EACH_STREAM (stream, scheduler->module.runtime)
        close_behind_backlog(stream);
}

static void describe(struct scheduler *scheduler)
{
    cx_timelines_describe(&scheduler->timelines);
}

static void scheduler_failed(struct module *module)
{
    struct scheduler *scheduler = module->runtime->scheduler;
    if (!scheduler)
        return;
    EACH_STREAM (stream, module->runtime)
        cx_stream_interrupt(stream);
    /* The watcher now runs every callback, which wakes each stream that waits for the device. */
    cx_watcher_wake(&scheduler->timelines.watcher);
}

static void scheduler_stop(struct module *module)
{
    struct scheduler *scheduler = module->runtime->scheduler;
    if (!scheduler)
        return;
    cx_cache_shrink(&scheduler->cache, &scheduler->cache.batches, 0);
    cx_timelines_stop(&scheduler->timelines);
}

static void scheduler_clear(struct module *module)
{
    cx_words_free(&CONTAINER_OF(module, struct scheduler, module)->timelines.words);
}

static cuexec_status start_scheduler(cuexec_runtime *runtime)
{
    static const struct module_class class = {sizeof(struct scheduler), .failed = scheduler_failed,
                                              .measure = cx_backlogs_measure,
                                              .stop = scheduler_stop, .clear = scheduler_clear};
    static const struct scheduler_ops ops = {
        .run = cx_scheduler_run,
        .flush = cx_scheduler_flush,
        .describe = describe,
        .close = close_all,
        .has_urgent = cx_scheduler_has_urgent,
        .has_ordinary_work = cx_scheduler_has_ordinary_work,
        .identify = cx_stream_identify,
    };
    struct scheduler *scheduler = cx_module_get("starting streams", runtime, &class);
    if (!scheduler || cx_timelines_start(&scheduler->timelines, runtime) != CUEXEC_OK)
        return CUEXEC_E_NO_MEMORY;
    cx_cache_init(&scheduler->cache, &scheduler->timelines);
    scheduler->chains.cache = &scheduler->cache;
    runtime->scheduler = scheduler;
    runtime->scheduler_ops = &ops;
    return CUEXEC_OK;
}

struct opening {
    cuexec_stream *stream;
    const cuexec_stream_options *options;
    void *const *foreign; /* the handle to wrap, or NULL */
};

static cuexec_status open_on_owner(void *arg)
{
    const struct opening *opening = arg;
    const cuexec_stream_options *options = opening->options;
    cuexec_stream *stream = opening->stream;
    cuexec_status status =
        stream->runtime->scheduler ? CUEXEC_OK : start_scheduler(stream->runtime);
    if (status != CUEXEC_OK)
        return status;
    struct scheduler *scheduler = stream->scheduler = stream->runtime->scheduler;
    cx_backlog_enrol(stream);
    if (options->name)
        snprintf(stream->name, sizeof stream->name, "%s", options->name);
    else
        snprintf(stream->name, sizeof stream->name, "%llu",
                 (unsigned long long)scheduler->streams_made + 1);
    if (!opening->foreign)
        cx_slots_expect_stream(&scheduler->cache);
    stream->coalesces = options->flags & CUEXEC_STREAM_COALESCE;
    status = cx_timeline_open(&stream->timeline, &scheduler->timelines, stream->name,
                              options->priority, stream->coalesces, opening->foreign);
    if (status == CUEXEC_OK) {
        stream->urgent = stream->timeline.urgency > 0;
        scheduler->streams_made++;
        if (stream_sync_set(stream))
            cx_tree_insert(&scheduler->sync_sets, &stream->lifetime.in_sync_set,
                           stream_sync_set(stream), NULL);
        cx_scheduler_adopt(stream);
        cx_slots_top_up(&scheduler->cache);
    }
    return status;
}

static cuexec_status open_stream(const char *call, cuexec_runtime *runtime, struct opening opening)
{
    cuexec_stream *stream = opening.stream;
    stream->runtime = cx_runtime_retain(runtime);
    atomic_init(&stream->refs, 1);
    cx_bound_init(&stream->backlog.bound, opening.options->max_backlog,
                  opening.options->flags & CUEXEC_STREAM_FAIL_WHEN_FULL);
    cuexec_status status = cx_runtime_call(call, runtime, open_on_owner, &opening);
    if (status != CUEXEC_OK)
        cx_stream_release(stream);
    return status;
}

cuexec_status cx_stream_open(const char *call, cuexec_stream *stream,
                             const struct stream_class *class, cuexec_runtime *runtime,
                             const cuexec_stream_options *options)
{
    stream->class = class;
    return open_stream(call, runtime, (struct opening){stream, options, NULL});
}

static cuexec_status stream_new(const char *call, cuexec_runtime *runtime, void *const *foreign,
                                const cuexec_stream_options *given, cuexec_stream **out)
{
    if (!out)
        return cx_refuse_null(call, "out");
    *out = NULL;
    cuexec_stream_options options = CUEXEC_STREAM_OPTIONS_INIT;
    cuexec_status status = cx_sized_read(call, given, &options);
    if (status == CUEXEC_OK)
        status = cx_flags_check(call, options.flags, STREAM_FLAGS);
    if (status == CUEXEC_OK)
        status = cx_runtime_resolve(call, &runtime);
    if (status != CUEXEC_OK)
        return status;
    cuexec_stream *stream = cx_object_new(sizeof *stream);
    if (!stream)
        return cx_refuse_in(call, CUEXEC_E_NO_MEMORY);
    status = open_stream(call, runtime, (struct opening){stream, &options, foreign});
    if (status == CUEXEC_OK)
        *out = stream;
    return status;
}

cuexec_status cuexec_stream_new(cuexec_runtime *runtime, const cuexec_stream_options *options,
                                cuexec_stream **out)
{
    return stream_new(__func__, runtime, NULL, options, out);
}

cuexec_status cuexec_stream_wrap(cuexec_runtime *runtime, void *native_stream,
                                 const cuexec_stream_options *options, cuexec_stream **out)
{
    return stream_new(__func__, runtime, &native_stream, options, out);
}

static void run_destroy(struct work *work, cuexec_runtime *runtime)
{
    (void)runtime;
    cuexec_stream *stream = CONTAINER_OF(work, cuexec_stream, lifetime.destroy_work);
    close_behind_backlog(stream);
    cx_stream_release(stream);
}

void cx_stream_destroy(cuexec_stream *stream)
{
    /* A runtime that is closed closes its streams itself. */
    if (!runtime_post(stream->runtime, &stream->lifetime.destroy_work, run_destroy, NEW_WORK))
        cx_stream_release(stream);
}

cuexec_status cuexec_stream_destroy(cuexec_stream *stream)
{
    if (!stream)
        return CUEXEC_OK;
    cuexec_status status = cx_stream_check(__func__, stream);
    if (status == CUEXEC_OK && stream->class)
        return cx_refuse(CUEXEC_E_INVALID, "%s: stream \"%s\" belongs to a pool or a graph",
                         __func__, stream->name);
    if (status == CUEXEC_OK)
        cx_stream_destroy(stream);
    return status;
}

cuexec_status cuexec_stream_native(cuexec_stream *stream, void **out)
{
    if (!out)
        return cx_refuse_null(__func__, "out");
    *out = NULL;
    cuexec_status status = cx_stream_check(__func__, stream);
    if (status != CUEXEC_OK)
        return status;
    if (stream->class && stream->class->collect)
        return cx_refuse(CUEXEC_E_UNSUPPORTED, "%s: only its closures get a graph's handle",
                         __func__);
    bool on_owner = runtime_is_owner(stream->runtime);
    if (on_owner ? stream->lifetime.draining
                 : atomic_load(&stream->runtime->stage) == STAGE_OFF_DEVICE)
        return cx_refuse_in(__func__, CUEXEC_E_CLOSED);
    cx_sharing_begin(stream);
    /* If a plain closure began before the handle was taken, earlier work may still be throttled. */
    if (on_owner && !stream->scheduler->turns.running && cx_runtime_is_usable(stream->runtime))
        cx_stream_force(stream);
    *out = stream->timeline.native;
    return CUEXEC_OK;
}
