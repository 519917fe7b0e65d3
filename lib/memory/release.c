/* Freeing a buffer.
 *
 * The owner puts an operation into each stream that was given the buffer, and releases the memory
 * when the device has passed them all. So no stream waits for another. Where there is only one, its
 * operation frees in stream order, and that stream can use the memory again at once.
 */
#include "memory/buffer.h"
#include "memory/pinned.h"

static void release_on_device(struct memory *memory, struct allocation *allocation)
{
    cuexec_runtime *runtime = memory->runtime;
    void *address = atomic_load(&allocation->address);
    memory->runtime->device_bytes -= allocation->counted ? allocation->size : 0;
    /* What cannot be freed now stays until the runtime stops. */
    if (!cx_runtime_is_usable(runtime) ||
        (address && DEVICE(runtime, memory_free, NULL, address) != CUEXEC_OK))
        return;
    cx_allocation_free(allocation);
    size_t threshold = runtime->options.release_threshold;
    if (threshold < SIZE_MAX - memory->runtime->device_bytes)
        (void)DEVICE(runtime, memory_trim, memory->runtime->device_bytes + threshold);
}

static void finish_free(struct work *work, cuexec_runtime *runtime)
{
    (void)runtime;
    cuexec_buffer *buffer = CONTAINER_OF(work, cuexec_buffer, work);
    struct memory *memory = buffer->allocation->memory;
    list_remove(&memory->frees, &buffer->pending.node);
    if (buffer->allocation->pinned)
        cx_pinned_give(buffer->allocation);
    else
        release_on_device(memory, buffer->allocation);
    cx_buffer_discard(buffer);
    cx_memory_retry(&memory->awaiting_frees);
}

static void end_wait(cuexec_buffer *buffer)
{
    if (refs_drop(&buffer->waits))
        cx_queue_push_late(&buffer->runtime->queue, &buffer->work.item);
}

static bool use_passed(struct mark *mark, const struct error *fault)
{
    (void)fault;
    end_wait(CONTAINER_OF(mark, struct use, mark)->buffer);
    return false;
}

static void children_ended(struct listener *listener)
{
    cx_future_release(listener->future);
    end_wait(CONTAINER_OF(listener, struct use, children)->buffer);
}

static void free_in_order(cuexec_stream *stream, struct allocation *allocation)
{
    void *address = atomic_load(&allocation->address);
    if (address && !stream->retired && !cx_runtime_has_failed(stream->runtime) &&
        cx_stream_check_capture(stream) == CUEXEC_OK &&
        DEVICE(stream->runtime, memory_free, stream->native, address) == CUEXEC_OK) {
        atomic_store(&allocation->address, NULL);
        cx_timeline_count(stream, 1);
    }
}

static void issue_use(cuexec_stream *stream, struct op *op)
{
    struct use *use = CONTAINER_OF(op, struct use, op);
    cuexec_buffer *buffer = use->buffer;
    if (!cx_timeline_has_room(stream))
        return;
    if (buffer->uses == &buffer->home && !buffer->has_children)
        free_in_order(stream, buffer->allocation);
    bool passed = stream->retired || cx_timeline_is_idle(stream);
    if (!passed && !cx_timeline_require_ticket(stream, true))
        return;
    cx_stream_pop(stream);
    buffer->pending.unissued--;
    if (passed) {
        end_wait(buffer);
    } else {
        use->mark.reached = use_passed;
        cx_timeline_watch(stream, &use->mark, false);
    }
}

static void begin_free(struct work *work, cuexec_runtime *runtime)
{
    static const struct op_kind kind = {issue_use, .unstamped = true};
    cuexec_buffer *buffer = CONTAINER_OF(work, cuexec_buffer, work);
    struct memory *memory = buffer->allocation->memory;
    buffer->work.run = finish_free;
    buffer->pending.number = ++memory->frees_seen;
    buffer->pending.allocation = buffer->allocation;
    buffer->pending.uses = buffer->uses;
    list_append(&memory->frees, &buffer->pending.node);

    atomic_init(&buffer->waits, 1);
    for (struct use *use = buffer->uses; use; use = use->next) {
        refs_add(&buffer->waits);
        buffer->pending.unissued += use->children.future ? 2 : 1;
        use->op = (struct op){.stream = use->stream, .kind = &kind};
        cx_stream_append(use->stream, &use->op);
        if (use->children.future) {
            refs_add(&buffer->waits);
            cx_future_listen(&use->children);
        }
    }
    if (refs_drop(&buffer->waits))
        finish_free(work, runtime);
}

cuexec_status cuexec_buffer_free(cuexec_buffer *buffer)
{
    if (!buffer)
        return CUEXEC_OK;
    if (cx_runtime_check(__func__, buffer->runtime) != CUEXEC_OK)
        return CUEXEC_E_FORKED;
    if (!refs_drop(&buffer->refs))
        return CUEXEC_OK;
    for (struct use *use = buffer->uses; use; use = use->next) {
        use->children =
            (struct listener){.future = cx_stream_branches(use->stream), .notify = children_ended};
        buffer->has_children |= use->children.future != NULL;
        use->behind_tasks =
            use->children.future || (use->stream->group && atomic_load(&use->stream->on_host));
    }
    buffer->work.run = begin_free;
    if (cx_queue_push(&buffer->runtime->queue, &buffer->work.item))
        return CUEXEC_OK;

    /* A runtime that is closed releases all of its memory when it stops. */
    for (struct use *use = buffer->uses; use; use = use->next)
        cuexec_future_detach(use->children.future);
    cx_buffer_discard(buffer);
    return CUEXEC_OK;
}
