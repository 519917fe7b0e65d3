/* The inside of a buffer. */
#ifndef CX_MEMORY_BUFFER_H
#define CX_MEMORY_BUFFER_H

#include "core/future.h"
#include "memory/memory.h"
#include "stream/capture.h"

#include <cuexec/memory.h>

/* A stream that was given the buffer, with all that the free will need, so that it cannot fail. */
struct use {
    cuexec_stream *stream; /* a reference */
    cuexec_buffer *buffer;
    struct use *next;
    struct op op;
    struct mark mark;
    bool behind_tasks; /* when it was freed, the stream may have been waiting for another task */
    struct listener children; /* for the child tasks of the stream, if it has any */
};

struct cuexec_buffer {
    /* Constant. */
    cuexec_runtime *runtime; /* a reference */
    struct allocation *allocation;
    size_t size;
    cuexec_future *allocated; /* on the device: the recording behind the allocation */
    struct use home;          /* on the device: the stream that allocated it */

    atomic_size_t refs;   /* the program's, and those of the library's that delay the free */
    pthread_mutex_t lock; /* guards `uses` */
    struct use *uses;

    /* Once it has been freed. */
    struct work work;
    struct pending_free pending;
    bool has_children;
    atomic_size_t waits;
};

/* Refuses NULL and an inherited buffer, and one that is not of the stream's runtime. */
cuexec_status cx_buffer_check(const char *call, const cuexec_buffer *, const cuexec_stream *);
/* Gives it to a stream of its runtime. A failure marks that stream. */
cuexec_status cx_buffer_give(const char *call, cuexec_buffer *, cuexec_stream *);
/* As cuexec_buffer_new_async(), but while it waits for frees it lets the stream's later work pass.
 * Keep the buffer until the future is ready. */
cuexec_future *cx_buffer_new_aside(const char *call, cuexec_stream *, size_t size,
                                   cuexec_buffer **out);
/* Call this before waiting for such a future, or having `stream` wait for it: it keeps the
 * allocation from waiting for a free that may be waiting for this caller. `stream` may be NULL. */
cuexec_status cx_buffer_expect(const char *call, cuexec_runtime *, cuexec_future *allocated,
                               const cuexec_stream *stream);
/* Downloads all of it, past the stream's bound. */
cuexec_future *cx_buffer_download(const char *call, cuexec_stream *, void *dst, cuexec_buffer *);
/* For the buffers that a collection keeps. */
cuexec_status cx_buffers_give(const char *call, const struct collection *, cuexec_stream *);
void cx_buffers_let_go(struct collection *);
/* Frees the handle alone. */
void cx_buffer_discard(cuexec_buffer *);

#endif
