/* Freeing a buffer.
 *
 * The owner puts an operation into each stream that was given the buffer, and releases the memory
 * when the device has passed them all. So no stream waits for another. A device buffer of our own
 * that only its home stream was given, with no dependents, goes back to the driver earlier, in that
 * stream's order. The driver can then use the memory again there at once.
 */
#include "memory/buffer.h"
#include "memory/claim.h"
#include "memory/pinned.h"
#include "memory/query.h"

static void release_on_device(cuexec_runtime *runtime, struct allocation *allocation)
{
    void *address = atomic_load(&allocation->address);
    runtime->counters.device_bytes -= allocation->counted ? allocation->size : 0;
    /* What cannot be freed now stays until the runtime stops. */
    if (!cx_runtime_is_usable(runtime) ||
        (address && DEVICE(runtime, memory_free, NULL, address) != CUEXEC_OK))
        return;
    cx_allocation_free(allocation);
    cx_memory_keep_threshold(runtime);
}

static void give_back(struct allocation *allocation)
{
    /* After a fault it is not known to be free, and stays borrowed until the runtime stops. */
    if (runtime_fault(allocation->memory->module.runtime))
        return;
    cx_future_release(allocation->release);
    cx_allocation_free(allocation);
}

static void finish_free(struct work *work, cuexec_runtime *runtime)
{
    cuexec_buffer *buffer = CONTAINER_OF(work, cuexec_buffer, work);
    struct memory *memory = buffer->allocation->memory;
    cx_claims_forget_free(memory, &buffer->pending);
    cx_frees_remove(memory, &buffer->pending);
    buffer->allocation->pending = NULL;
    runtime->unfinished--;
    if (buffer->allocation->pinned)
        cx_pinned_give(buffer->allocation);
    else if (buffer->release)
        give_back(buffer->allocation);
    else
        release_on_device(runtime, buffer->allocation);
    cx_claims_free_ended(memory, buffer->pending.entry.freed);
    cx_trims_free_ended(memory, &buffer->pending);
    cx_buffer_discard(buffer);
}

/* From any thread. */
static void end_wait(cuexec_buffer *buffer)
{
    if (refs_drop(&buffer->waits))
        runtime_post(buffer->runtime, &buffer->work, finish_free, FOLLOW_UP);
}

static bool use_passed(struct fence_callback *callback, const struct error *fault)
{
    (void)fault;
    end_wait(CONTAINER_OF(callback, struct use, callback)->buffer);
    return false;
}

static void dependents_ended(struct listener *listener)
{
    cx_future_release(listener->future);
    end_wait(CONTAINER_OF(listener, struct use, dependents)->buffer);
}

static void free_in_order(struct timeline *timeline, struct allocation *allocation)
{
    void *address = atomic_load(&allocation->address);
    if (address && !timeline->closed && !cx_runtime_has_failed(timeline->runtime) &&
        cx_timeline_check_handle(timeline) == CUEXEC_OK &&
        DEVICE(timeline->runtime, memory_free, cx_timeline_handle(timeline), address) ==
            CUEXEC_OK) {
        atomic_store(&allocation->address, NULL);
        cx_timeline_count(timeline, 1);
    }
}

static enum op_result issue_free(cuexec_stream *stream, struct op *op)
{
    const cuexec_buffer *buffer = CONTAINER_OF(op, struct use, op)->buffer;
    struct timeline *timeline = &stream->timeline;
    if (!cx_stream_has_room(stream))
        return OP_WAIT_ROOM;
    if (buffer->uses == &buffer->home && !buffer->has_dependents && !buffer->release)
        free_in_order(timeline, buffer->allocation);
    bool covered = cx_timeline_is_idle(timeline) || cx_timeline_require_fence(timeline, ALL_WORK);
    return covered ? OP_DONE : OP_WAIT_HANDLE;
}

static void count_issued(struct pending_free *pending)
{
    if (pending->unissued > 1) {
        pending->unissued--;
        return;
    }
    cx_claims_forget_free(pending->allocation->memory, pending);
    pending->unissued = 0;
    cx_claims_count_free(pending->allocation->memory, pending);
}

static void complete_free(cuexec_stream *stream, struct op *op)
{
    struct use *use = CONTAINER_OF(op, struct use, op);
    count_issued(&use->buffer->pending);
    if (cx_timeline_is_idle(&stream->timeline))
        end_wait(use->buffer);
    else
        cx_timeline_watch(&stream->timeline, &use->callback, use_passed, false);
}

static void begin_free(struct work *work, cuexec_runtime *runtime)
{
    static const struct op_kind kind = {
        .issue = issue_free, .complete = complete_free, .unstamped = true};
    cuexec_buffer *buffer = CONTAINER_OF(work, cuexec_buffer, work);
    struct memory *memory = buffer->allocation->memory;
    buffer->pending = (struct pending_free){.allocation = buffer->allocation, .uses = buffer->uses};
    buffer->allocation->pending = &buffer->pending;
    cx_frees_add(memory, &buffer->pending);
    runtime->unfinished++;

    atomic_init(&buffer->waits, 1);
    for (struct use *use = buffer->uses; use; use = use->next) {
        refs_add(&buffer->waits);
        buffer->pending.unissued += use->dependents.future ? 2 : 1;
        use->op = (struct op){.stream = use->stream, .kind = &kind};
        cx_stream_append(&use->op);
        if (use->dependents.future) {
            refs_add(&buffer->waits);
            cx_future_listen(&use->dependents);
        }
    }
    cx_claims_count_free(memory, &buffer->pending);
    if (refs_drop(&buffer->waits))
        finish_free(work, runtime);
}

static void note_dependents(cuexec_buffer *buffer, struct use *use)
{
    const struct stream_class *class = use->stream->class;
    if (!class || !class->dependents)
        return;
    use->dependents =
        (struct listener){.future = class->dependents(use->stream), .notify = dependents_ended};
    buffer->has_dependents |= use->dependents.future != NULL;
    use->behind_tracked = use->dependents.future || stream_uses_host(use->stream);
}

cuexec_status cuexec_buffer_free(cuexec_buffer *buffer)
{
    if (!buffer)
        return CUEXEC_OK;
    if (cx_runtime_check(__func__, buffer->runtime) != CUEXEC_OK)
        return CUEXEC_E_FORKED;
    if (!refs_drop(&buffer->refs))
        return CUEXEC_OK;
    for (struct use *use = buffer->uses; use; use = use->next)
        note_dependents(buffer, use);
    if (runtime_post(buffer->runtime, &buffer->work, begin_free, NEW_WORK))
        return CUEXEC_OK;

    /* A runtime that is closed releases all of its memory when it stops. */
    for (struct use *use = buffer->uses; use; use = use->next)
        cuexec_future_detach(use->dependents.future);
    cx_buffer_discard(buffer);
    return CUEXEC_OK;
}
