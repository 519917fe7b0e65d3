/* The inside of a buffer. */
#ifndef CX_MEMORY_BUFFER_H
#define CX_MEMORY_BUFFER_H

#include "memory/memory.h"

struct cuexec_buffer {
    /* Constant. */
    cuexec_runtime *runtime; /* a reference */
    struct allocation *allocation;
    size_t size;
    cuexec_future *release;   /* a reference to the allocation's, which that may have dropped */
    cuexec_future *allocated; /* what other streams wait for before they use it, or NULL */

    struct use home;      /* the stream that allocated it, or all zeros if it is pinned */
    atomic_size_t refs;   /* the program's, and those of the library's that delay the free */
    pthread_mutex_t lock; /* guards the rest of this group */
    struct use *uses;
    struct tree shares; /* those but for `home`, by stream */
    size_t adds_until_sweep;

    /* release.c, once it has been freed. */
    struct work work;
    struct pending_free pending;
    bool has_dependents;
    atomic_size_t waits;
};

/* Makes a buffer on the device, for `home` to allocate, or with no stream a pinned one. Only a
 * pinned one that came from the cache has memory yet. Returns NULL with the last error set. */
cuexec_buffer *cx_buffer_new(const char *call, cuexec_runtime *, cuexec_stream *home, size_t size);
/* Frees the handle alone. */
void cx_buffer_discard(cuexec_buffer *);
/* Frees one that the owner has not heard of. */
void cx_buffer_take_back(cuexec_buffer *);

/* The reference delays the free, and goes with cuexec_buffer_free(). */
static inline cuexec_buffer *buffer_retain(cuexec_buffer *buffer)
{
    refs_add(&buffer->refs);
    return buffer;
}

/* Refuses NULL and a buffer that is not of the stream's runtime. */
cuexec_status cx_buffer_check(const char *call, const cuexec_buffer *, const cuexec_stream *);
/* Gives it to a stream of its runtime. If that is refused, the stream fails. */
cuexec_status cx_buffer_give(const char *call, cuexec_buffer *, cuexec_stream *);

#endif
