/* Buffers around the program's own device memory. */
#include "future/closure.h"
#include "memory/buffer.h"

struct wrapping {
    cuexec_buffer *buffer;
    void *memory;
};

/* On the owner, so that the runtime cannot stop meanwhile. */
static cuexec_status adopt(void *arg)
{
    const struct wrapping *wrapping = arg;
    cuexec_runtime *runtime = wrapping->buffer->runtime;
    struct allocation *allocation = wrapping->buffer->allocation;
    struct location location = {RESIDENCE_DEVICE, .in_reach = true};
    /* To the host device, all memory is its own. */
    if (runtime->device->id != CUEXEC_DEVICE_HOST) {
        cuexec_status status =
            DEVICE(runtime, locate, wrapping->memory, allocation->size, &location);
        if (status != CUEXEC_OK)
            return status;
    }
    if (location.residence != RESIDENCE_DEVICE && location.residence != RESIDENCE_MANAGED)
        return cx_refuse(CUEXEC_E_INVALID, "%p is not device memory", wrapping->memory);
    allocation->out_of_reach = !location.in_reach;
    allocation->release = cuexec_future_retain(wrapping->buffer->release);
    atomic_store(&allocation->address, wrapping->memory);
    return CUEXEC_OK;
}

static cuexec_status check(const char *call, const cuexec_stream *stream, const void *memory,
                           size_t size, cuexec_buffer **out)
{
    if (!out || !memory)
        return cx_refuse_null(call, out ? "memory" : "out");
    if (size > PTRDIFF_MAX)
        return cx_refuse(CUEXEC_E_INVALID, "%s: the range overflows", call);
    cuexec_status status = cx_stream_check(call, stream);
    if (status == CUEXEC_OK && stream->class && stream->class->collect)
        return cx_refuse(CUEXEC_E_UNSUPPORTED, "%s cannot be captured", call);
    return status;
}

cuexec_status cuexec_buffer_wrap(cuexec_stream *stream, void *memory, size_t size,
                                 cuexec_destructor release, void *arg, cuexec_buffer **out)
{
    /* A future that is DONE from the start, whose destructor is the program's function. */
    static const struct future_class class = {"wrapped memory", PHASE_PENDING,
                                              .retire = cx_closure_retire};
    if (out)
        *out = NULL;
    struct closure *holder = cx_closure_new(__func__, &class, sizeof *holder,
                                            &(struct context){arg, 0, release, false}, false);
    if (!holder)
        return CUEXEC_E_NO_MEMORY;
    cx_future_finish(&holder->future, NO_ERROR);
    cuexec_buffer *buffer = check(__func__, stream, memory, size, out) == CUEXEC_OK
                                ? cx_buffer_new(__func__, stream->runtime, stream, size)
                                : NULL;
    if (buffer) {
        buffer->release = &holder->future;
        if (cx_runtime_call(__func__, stream->runtime, adopt, &(struct wrapping){buffer, memory}) ==
            CUEXEC_OK) {
            *out = buffer;
            return CUEXEC_OK;
        }
    }
    /* The program's function may overwrite the thread's last error. */
    struct error error = cx_error_last();
    if (buffer)
        cx_buffer_take_back(buffer);
    else
        cx_future_release(&holder->future);
    cuexec_status status = cx_error_report(&error);
    cx_error_clear(&error);
    return status;
}
