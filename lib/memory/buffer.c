/* Allocating buffers. */
#include "memory/buffer.h"

#include "memory/patience.h"
#include "memory/pinned.h"
#include "stream/engine.h"
#include "stream/recording.h"

#include <stdlib.h>

struct request {
    cuexec_future future;
    struct op op;                /* a pinned allocation uses only its work */
    const cuexec_stream *stream; /* only to compare */
    struct allocation *allocation;
    struct patience patience;
    bool aside;
    bool has_claim;
    struct node claim; /* from its first wait for frees until it ends */
    struct memory_waiter waiter;
};

/* A further thread that may wait for a request. The request frees it when it ends. */
struct sharer {
    struct work work;
    struct request *request; /* a reference, until the owner has seen this */
    struct patience patience;
};

static bool request_needs(cuexec_future *future)
{
    return cx_role.stream && CONTAINER_OF(future, struct request, future)->stream == cx_role.stream;
}

static const struct future_class request_class = {"an allocation", PHASE_PENDING,
                                                  .needs = request_needs};

/* The most that the runtime's buffers could take together. */
static size_t capacity(cuexec_runtime *runtime, struct device_memory *device)
{
    *device = (struct device_memory){0, 0, 0};
    (void)DEVICE(runtime, memory_query, device);
    size_t most = device->free + GREATER(device->reserved, runtime->device_bytes);
    size_t limit = runtime->options.max_device_bytes;
    return limit ? LESSER(most, limit) : most;
}

/* The bytes that will still be taken once the frees that a request waits for have ended. */
static size_t taken_after_frees(const struct request *request)
{
    struct memory *memory = request->allocation->memory;
    size_t freeing;
    cx_frees_pending(memory, &request->patience, &freeing);
    return memory->runtime->device_bytes - freeing;
}

/* Sums the sizes of the requests that began to wait before this one. Returns false if it would take
 * the room that one of them is waiting for. */
static bool leaves_room(const struct request *request, size_t most, size_t *claimed)
{
    bool leaves = true;
    *claimed = 0;
    for (struct node *node = request->allocation->memory->claims.first;
         node && node != &request->claim; node = node->next) {
        const struct request *earlier = CONTAINER_OF(node, struct request, claim);
        *claimed += earlier->allocation->size;
        leaves &=
            *claimed + LESSER(request->allocation->size, most) <= most - taken_after_frees(earlier);
    }
    return leaves;
}

static cuexec_status allocate(cuexec_stream *stream, const struct request *request)
{
    struct allocation *allocation = request->allocation;
    struct memory *memory = allocation->memory;
    size_t limit = stream->runtime->options.max_device_bytes;
    if (limit && allocation->size > limit - memory->runtime->device_bytes)
        return cx_refuse(CUEXEC_E_NO_MEMORY, "max_device_bytes is %zu", limit);
    struct device_memory device;
    size_t claimed;
    if (memory->claims.first && !leaves_room(request, capacity(stream->runtime, &device), &claimed))
        return cx_refuse(CUEXEC_E_NO_MEMORY, "earlier allocations wait for %zu bytes", claimed);
    void *address = NULL;
    cuexec_status status =
        DEVICE(stream->runtime, memory_alloc, stream->native, allocation->size, &address);
    if (status != CUEXEC_OK)
        return status;
    cx_timeline_count(stream, 1);
    memory->runtime->device_bytes += allocation->size;
    allocation->counted = true;
    atomic_store(&allocation->address, address);
    return CUEXEC_OK;
}

/* After the device has refused: whether earlier frees could make room. Adds the sizes to the last
 * error. */
static bool is_worth_waiting(const struct request *request)
{
    cuexec_runtime *runtime = request->allocation->memory->runtime;
    struct error refusal = cx_error_last();
    struct device_memory device;
    size_t most = capacity(runtime, &device);
    cx_error_report(&refusal);
    cx_error_clear(&refusal);
    size_t size = request->allocation->size;
    cx_explain("cannot allocate %zu bytes, with %zu in use and %zu of the device's %zu free", size,
               runtime->device_bytes, device.free, device.total);

    size_t taken = taken_after_frees(request);
    size_t claimed;
    leaves_room(request, most, &claimed);
    return taken < runtime->device_bytes && size <= most && claimed + size <= most - taken;
}

static void wait_for_frees(cuexec_stream *stream, struct request *request)
{
    struct memory *memory = request->allocation->memory;
    if (request->aside)
        cx_stream_pop(stream);
    else
        stream->held = true;
    if (!request->has_claim)
        list_append(&memory->claims, &request->claim);
    request->has_claim = true;
    list_append(&memory->awaiting_frees, &request->waiter.node);
    cx_watcher_ring(&stream->engine->watcher);
}

static void issue_allocation(cuexec_stream *stream, struct op *op)
{
    struct request *request = CONTAINER_OF(op, struct request, op);
    struct error error = NO_ERROR;
    if (stream->retired) {
        error = error_stock(CUEXEC_E_CLOSED);
    } else if (!cx_stream_can_issue(stream)) {
        error = cx_stream_outcome(stream);
    } else if (!cx_timeline_has_room(stream)) {
        return;
    } else {
        cuexec_status status = allocate(stream, request);
        if (status == CUEXEC_E_NO_MEMORY && is_worth_waiting(request)) {
            wait_for_frees(stream, request);
            return;
        }
        if (status != CUEXEC_OK) {
            error = cx_error_last();
            cx_runtime_probe(stream->runtime);
        }
    }
    cx_stream_pop(stream);
    if (request->has_claim) {
        struct memory *memory = request->allocation->memory;
        list_remove(&memory->claims, &request->claim);
        /* Others may be waiting only because of this claim. */
        if (error.status != CUEXEC_OK)
            cx_memory_retry(&memory->awaiting_frees);
    }
    for (struct patience *other; (other = request->patience.next);) {
        request->patience.next = other->next;
        free(CONTAINER_OF(other, struct sharer, patience));
    }
    cx_future_finish(&request->future, error);
}

static void retry_allocation(struct memory_waiter *waiter)
{
    struct request *request = CONTAINER_OF(waiter, struct request, waiter);
    if (request->aside)
        cx_stream_append(request->op.stream, &request->op);
    else
        cx_stream_unhold(request->op.stream);
}

/* After a fault the frees end by themselves, and wake it. */
static bool interrupt_allocation(cuexec_stream *stream, struct op *op)
{
    struct request *request = CONTAINER_OF(op, struct request, op);
    if (runtime_fault(stream->runtime) || !cx_op_is_cancelled(op))
        return false;
    list_remove(&request->allocation->memory->awaiting_frees, &request->waiter.node);
    return true;
}

static void allocation_arrived(struct op *op)
{
    struct request *request = CONTAINER_OF(op, struct request, op);
    request->patience.frees_before = request->allocation->memory->frees_seen;
}

static void run_sharer(struct work *work, cuexec_runtime *runtime)
{
    (void)runtime;
    struct sharer *sharer = CONTAINER_OF(work, struct sharer, work);
    struct request *request = sharer->request;
    if (cx_future_is_ready(&request->future)) {
        free(sharer);
    } else {
        sharer->patience.stream = request->stream;
        sharer->patience.next = request->patience.next;
        request->patience.next = &sharer->patience;
        cx_memory_retry(&request->allocation->memory->awaiting_frees);
    }
    cx_future_release(&request->future);
}

cuexec_status cx_buffer_expect(const char *call, cuexec_runtime *runtime, cuexec_future *allocated,
                               const cuexec_stream *stream)
{
    struct patience patience = cx_patience_here(stream);
    if (cx_future_is_ready(allocated) || !(patience.held || patience.in_task))
        return CUEXEC_OK;
    struct sharer *sharer = malloc(sizeof *sharer);
    if (!sharer)
        return cx_refuse_in(call, CUEXEC_E_NO_MEMORY);
    *sharer = (struct sharer){{.run = run_sharer},
                              CONTAINER_OF(cuexec_future_retain(allocated), struct request, future),
                              patience};
    /* A queue is sealed only when all requests have ended. */
    if (!cx_queue_push_late(&runtime->queue, &sharer->work.item))
        run_sharer(&sharer->work, runtime);
    return CUEXEC_OK;
}

static cuexec_status pin(void *allocation)
{
    return cx_pinned_fill(allocation);
}

static void run_pinning(struct work *work, cuexec_runtime *runtime)
{
    struct request *request = CONTAINER_OF(work, struct request, op.work);
    cx_future_finish(&request->future, cx_runtime_attempt(runtime, pin, request->allocation));
}

static cuexec_status buffer_new(const char *call, cuexec_runtime *runtime, size_t size, bool pinned,
                                cuexec_buffer **out)
{
    if (size == 0)
        return cx_refuse(CUEXEC_E_INVALID, "%s: the size is 0", call);
    cuexec_status status = cx_runtime_admit(call, runtime);
    if (status != CUEXEC_OK)
        return status;
    if (atomic_load(&runtime->stage) == STAGE_OFF_DEVICE)
        return cx_refuse_in(call, CUEXEC_E_CLOSED);
    struct memory *memory = cx_memory_of(call, runtime);
    cuexec_buffer *buffer = memory ? calloc(1, sizeof *buffer) : NULL;
    if (!buffer)
        return cx_refuse_in(call, CUEXEC_E_NO_MEMORY);
    buffer->allocation =
        pinned ? cx_pinned_take(call, memory, size) : cx_allocation_new(call, memory, size, false);
    if (!buffer->allocation) {
        free(buffer);
        return CUEXEC_E_NO_MEMORY;
    }
    buffer->runtime = cx_runtime_retain(runtime);
    buffer->size = size;
    atomic_init(&buffer->refs, 1);
    pthread_mutex_init(&buffer->lock, NULL);
    *out = buffer;
    return CUEXEC_OK;
}

void cx_buffer_discard(cuexec_buffer *buffer)
{
    for (struct use *use; (use = buffer->uses);) {
        buffer->uses = use->next;
        cx_stream_release(use->stream);
        if (use != &buffer->home)
            free(use);
    }
    cuexec_future_detach(buffer->allocated);
    pthread_mutex_destroy(&buffer->lock);
    cx_runtime_release(buffer->runtime);
    free(buffer);
}

/* For a buffer that the owner has not heard of. Returns a future with the last error. */
static cuexec_future *take_back(cuexec_buffer **out, struct request *request)
{
    cx_allocation_free((*out)->allocation);
    cx_buffer_discard(*out);
    *out = NULL;
    return request ? cx_future_refuse(&request->future) : cx_future_no_memory();
}

static struct request *request_new(cuexec_buffer *buffer, const cuexec_stream *stream)
{
    struct request *request = cx_future_new(&request_class, sizeof *request, false);
    if (request) {
        request->stream = stream;
        request->has_claim = false;
        request->patience = cx_patience_here(stream);
        request->allocation = buffer->allocation;
        request->waiter.retry = retry_allocation;
    }
    return request;
}

static cuexec_status clear_out(const char *call, cuexec_buffer **out)
{
    if (!out)
        return cx_refuse_null(call, "out");
    *out = NULL;
    return CUEXEC_OK;
}

static cuexec_future *new_on_device(const char *call, cuexec_stream *stream, size_t size,
                                    bool aside, cuexec_buffer **out)
{
    static const struct op_kind kinds[] = {
        {issue_allocation, interrupt_allocation, allocation_arrived, .bounded = true},
        {issue_allocation, .arrived = allocation_arrived},
    };
    if (clear_out(call, out) != CUEXEC_OK || cx_stream_check(call, stream) != CUEXEC_OK ||
        buffer_new(call, stream->runtime, size, false, out) != CUEXEC_OK)
        return cx_future_failed();
    cuexec_buffer *buffer = *out;
    struct request *request = request_new(buffer, stream);
    struct recording *recording = request ? cx_recording_new(false) : NULL;
    if (request)
        request->aside = aside;
    if (recording)
        buffer->allocated = recording_future(recording);
    else
        (void)cx_refuse_in(call, CUEXEC_E_NO_MEMORY);
    if (!recording || cx_stream_submit(call, stream, &kinds[aside], &request->op) != CUEXEC_OK) {
        if (recording)
            cx_future_finish(buffer->allocated, NO_ERROR);
        return take_back(out, request);
    }
    cx_recording_submit(call, recording, stream, false);
    buffer->home = (struct use){.stream = cx_stream_retain(stream), .buffer = buffer};
    buffer->uses = &buffer->home;
    return &request->future;
}

static cuexec_future *new_pinned(const char *call, cuexec_runtime *runtime, size_t size,
                                 cuexec_buffer **out)
{
    if (clear_out(call, out) != CUEXEC_OK || cx_runtime_resolve(call, &runtime) != CUEXEC_OK ||
        buffer_new(call, runtime, size, true, out) != CUEXEC_OK)
        return cx_future_failed();
    if (cuexec_buffer_data(*out))
        return cx_future_ok();
    struct request *request = request_new(*out, NULL);
    if (!request)
        return take_back(out, NULL);
    request->op.work.run = run_pinning;
    if (cx_runtime_is_owner(runtime))
        run_pinning(&request->op.work, runtime);
    else if (cx_runtime_post(call, runtime, &request->op.work) != CUEXEC_OK)
        return take_back(out, request);
    return &request->future;
}

static cuexec_status await_buffer(cuexec_future *future, cuexec_buffer **out)
{
    cuexec_status status = cuexec_future_wait(future);
    cx_future_release(future);
    if (status != CUEXEC_OK && out) {
        cuexec_buffer_free(*out);
        *out = NULL;
    }
    return status;
}

cuexec_status cuexec_buffer_new(cuexec_stream *stream, size_t size, cuexec_buffer **out)
{
    return await_buffer(new_on_device(__func__, stream, size, false, out), out);
}

cuexec_future *cuexec_buffer_new_async(cuexec_stream *stream, size_t size, cuexec_buffer **out)
{
    return new_on_device(__func__, stream, size, false, out);
}

cuexec_future *cx_buffer_new_aside(const char *call, cuexec_stream *stream, size_t size,
                                   cuexec_buffer **out)
{
    return new_on_device(call, stream, size, true, out);
}

cuexec_status cuexec_buffer_new_pinned(cuexec_runtime *runtime, size_t size, cuexec_buffer **out)
{
    return await_buffer(new_pinned(__func__, runtime, size, out), out);
}

cuexec_future *cuexec_buffer_new_pinned_async(cuexec_runtime *runtime, size_t size,
                                              cuexec_buffer **out)
{
    return new_pinned(__func__, runtime, size, out);
}

void *cuexec_buffer_data(const cuexec_buffer *buffer)
{
    return buffer ? atomic_load(&buffer->allocation->address) : NULL;
}

size_t cuexec_buffer_size(const cuexec_buffer *buffer)
{
    return buffer ? buffer->size : 0;
}
