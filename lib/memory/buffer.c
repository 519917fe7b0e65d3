/* A buffer's handle. */
#include "memory/buffer.h"

#include "memory/pinned.h"

#include <stdlib.h>

static cuexec_status check_new(const char *call, cuexec_runtime *runtime, size_t size)
{
    if (size == 0)
        return cx_refuse(CUEXEC_E_INVALID, "%s: the size is 0", call);
    cuexec_status status = cx_runtime_admit(call, runtime);
    if (status == CUEXEC_OK && atomic_load(&runtime->stage) == STAGE_OFF_DEVICE)
        return cx_refuse_in(call, CUEXEC_E_CLOSED);
    return status;
}

cuexec_buffer *cx_buffer_new(const char *call, cuexec_runtime *runtime, cuexec_stream *home,
                             size_t size)
{
    if (check_new(call, runtime, size) != CUEXEC_OK)
        return NULL;
    struct memory *memory = cx_memory_of(call, runtime);
    cuexec_buffer *buffer = memory ? calloc(1, sizeof *buffer) : NULL;
    if (!buffer) {
        (void)cx_refuse_in(call, CUEXEC_E_NO_MEMORY);
        return NULL;
    }
    buffer->allocation =
        home ? cx_allocation_new(call, memory, size, false) : cx_pinned_take(call, memory, size);
    if (!buffer->allocation) {
        free(buffer);
        return NULL;
    }
    buffer->runtime = cx_runtime_retain(runtime);
    buffer->size = size;
    atomic_init(&buffer->refs, 1);
    pthread_mutex_init(&buffer->lock, NULL);
    if (home) {
        buffer->home = (struct use){.stream = cx_stream_retain(home), .buffer = buffer};
        buffer->uses = &buffer->home;
    }
    return buffer;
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
    cuexec_future_detach(buffer->release);
    pthread_mutex_destroy(&buffer->lock);
    cx_runtime_release(buffer->runtime);
    free(buffer);
}

void cx_buffer_take_back(cuexec_buffer *buffer)
{
    cx_allocation_free(buffer->allocation);
    cx_buffer_discard(buffer);
}

cuexec_status cx_buffer_check(const char *call, const cuexec_buffer *buffer,
                              const cuexec_stream *stream)
{
    if (!buffer)
        return cx_refuse_null(call, "a buffer");
    return cx_stream_check_runtime(call, stream, buffer->runtime, "buffer");
}

void *cuexec_buffer_data(const cuexec_buffer *buffer)
{
    return buffer ? atomic_load(&buffer->allocation->address) : NULL;
}

size_t cuexec_buffer_size(const cuexec_buffer *buffer)
{
    return buffer ? buffer->size : 0;
}
