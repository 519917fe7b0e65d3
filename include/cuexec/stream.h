/** @file
 * Streams: work that the device does in the order of submission.
 *
 * An operation that fails, is refused or is cancelled fails its stream. Later work there is
 * skipped, and later futures report that first error, until cuexec_stream_recover(). So it is
 * enough to check the sync at the end of a sequence.
 */
#ifndef CUEXEC_STREAM_H
#define CUEXEC_STREAM_H

#include <cuexec/types.h>

/** Bits of cuexec_stream_options::flags. */
enum cuexec_stream_flag {
    /** An operation past `max_backlog` fails with CUEXEC_E_FULL, where it would have blocked. */
    CUEXEC_STREAM_FAIL_WHEN_FULL = 1 << 0,
    /** Its requests may share a graph with those of other such streams, which serves many clients
     * several times faster. A request is up to 8 launches, small copies and fills before a sync.
     *
     * This is the program's word that the work is short, and waits for no other stream and not for
     * the host. A slow request delays all that share its graph or its hardware queue, and one that
     * waits for them never ends. Its small uploads beside a launch need a free SM, so no running
     * kernel may wait for them. Each stream keeps its order and its errors. A shared handle's work
     * is never coalesced.
     */
    CUEXEC_STREAM_COALESCE = 1 << 1,
};

/** How to make a stream. Begin with #CUEXEC_STREAM_OPTIONS_INIT. */
typedef struct cuexec_stream_options {
    size_t size;        /**< The size of this struct. */
    const char *name;   /**< For messages; the first 47 bytes are copied. NULL: a number. */
    int priority;       /**< As in CUDA: lower is more urgent, and it is clamped. Default: 0. */
    unsigned flags;     /**< Any of #cuexec_stream_flag. Default: none. */
    size_t max_backlog; /**< Operations that may wait to reach the driver. 0: 16384. */
} cuexec_stream_options;

/* clang-format off */
/** The default stream options. */
#define CUEXEC_STREAM_OPTIONS_INIT {sizeof(cuexec_stream_options), NULL, 0, 0, 0}
/* clang-format on */

/** Makes a stream that does not synchronize with the legacy stream.
 *
 * Blocks for one trip to the owner thread. A closure may call it too, which is the way to get a
 * stream without blocking.
 */
CUEXEC_API cuexec_status cuexec_stream_new(cuexec_runtime *runtime,
                                           const cuexec_stream_options *options,
                                           cuexec_stream **out);

/** As cuexec_stream_new(), around a `cudaStream_t` that somebody else owns.
 *
 * NULL is the legacy stream; `cudaStreamPerThread` and streams of another context are refused. The
 * priority is ignored. Keep the handle alive until the wrapper is destroyed and a flush or sync
 * behind its last operation is ready. The host device wraps NULL and handles of its own streams.
 */
CUEXEC_API cuexec_status cuexec_stream_wrap(cuexec_runtime *runtime, void *native_stream,
                                            const cuexec_stream_options *options,
                                            cuexec_stream **out);

/** Releases a stream without waiting. Its work still runs, and its futures stay valid.
 *
 * The stream of a pool or a graph gives CUEXEC_E_INVALID.
 */
CUEXEC_API cuexec_status cuexec_stream_destroy(cuexec_stream *stream);

/** Gives the `cudaStream_t`, which is valid until the stream or its runtime is destroyed.
 *
 * A plain closure may enqueue on it: the stream's earlier work has reached the driver by then,
 * unless the library holds it, and a later sync covers what the closure enqueued. Any other thread
 * first awaits cuexec_stream_flush(). The host device's handle is never NULL.
 *
 * To keep that order, a plain closure first has the stream's whole backlog issued. If the stream is
 * stuck and that is more than the driver takes, the owner thread waits, and logs a warning.
 */
CUEXEC_API cuexec_status cuexec_stream_native(cuexec_stream *stream, void **out);

/** A stream closure: a #cuexec_fn that enqueues on `native_stream`, which is in order for it.
 *
 * The handle is lent for this call only. A capture that it begins must end before it returns.
 *
 * The library cannot see what it enqueues, and allows for 8 operations. Behind a stuck kernel,
 * larger closures can fill the driver's queue, and the owner thread then waits inside one of them.
 * The watchdog names that closure: see cuexec_runtime_options::watchdog_ns.
 */
typedef cuexec_status (*cuexec_stream_fn)(void *native_stream, void *arg);

/** Submits a stream closure. The future is ready when the closure, not the device, has run. */
CUEXEC_API cuexec_future *cuexec_stream_call(cuexec_stream *stream, cuexec_stream_fn fn,
                                             void *arg) CUEXEC_MUST_USE;

/** As cuexec_stream_call(), with a capture passed by value: see #cuexec_destructor. */
CUEXEC_API cuexec_future *cuexec_stream_call_copy(cuexec_stream *stream, cuexec_stream_fn fn,
                                                  const void *capture, size_t size,
                                                  cuexec_destructor destroy) CUEXEC_MUST_USE;

/** As cuexec_stream_call(), for a closure that only enqueues what CUDA can capture into a graph.
 *
 * A run of these may be captured and go out as one launch, which is faster for small calls. Their
 * work may then start only after the next few have run. Such a closure must not:
 *
 * - wait for or query the stream, or record an event on it for use outside the closure;
 * - free memory in stream order that it has not allocated itself;
 * - copy to or from pageable memory. A variable on the stack gives CUEXEC_E_INVALID.
 *
 * CUDA also forbids cudaDeviceSynchronize() on any thread during a capture. If a capture is broken,
 * all closures of that run fail. Whether a closure is captured depends on timing, unless
 * #CUEXEC_RUNTIME_CHECK_CAPTURES is set.
 */
CUEXEC_API cuexec_future *cuexec_stream_call_capturable(cuexec_stream *stream, cuexec_stream_fn fn,
                                                        void *arg) CUEXEC_MUST_USE;

/** As cuexec_stream_call_capturable(), with a capture passed by value: see #cuexec_destructor. */
CUEXEC_API cuexec_future *
cuexec_stream_call_capturable_copy(cuexec_stream *stream, cuexec_stream_fn fn, const void *capture,
                                   size_t size, cuexec_destructor destroy) CUEXEC_MUST_USE;

/** The most closures that one stream's cache holds. */
#define CUEXEC_STREAM_MAX_CACHED 512

/** Submits a stream closure whose work depends only on `fn` and on the `size` bytes of `context`.
 *
 * The bytes are copied, and `fn` gets that copy. It runs under capture the first time, so it must
 * keep the rules of cuexec_stream_call_capturable(). Later submissions with the same function and
 * bytes launch that capture, batched with the kernels around them, and do not call `fn`. So clear a
 * struct's padding. A failure shows in the stream's next sync.
 *
 * Its work must not depend on a handle's state that changes, such as a pointer mode or a workspace,
 * or on a scalar that it reads from host memory outside the context.
 * #CUEXEC_RUNTIME_CHECK_CAPTURES finds that by capturing again and comparing. It cannot compare a
 * closure that allocates, as cuBLAS does without a workspace, and logs a warning then.
 *
 * `fn` is called each time where nothing can be cached: with fusion off, on a stream whose handle
 * is shared or has attributes, if it copies pageable memory, and for most new contexts once the
 * cache is full.
 */
CUEXEC_API cuexec_status cuexec_stream_call_cached(cuexec_stream *stream, cuexec_stream_fn fn,
                                                   const void *context, size_t size);

/** Empties the stream's cache of closures, and returns a synchronize-future for that point.
 *
 * Await it before destroying or changing what those closures have used, such as a library's handle.
 * Destroying the stream empties the cache too.
 */
CUEXEC_API cuexec_future *cuexec_stream_forget_cached(cuexec_stream *stream) CUEXEC_MUST_USE;

/** Returns a future that is ready when all earlier work has been handed to the driver. */
CUEXEC_API cuexec_future *cuexec_stream_flush(cuexec_stream *stream) CUEXEC_MUST_USE;

/** Returns a future that is ready when the device has finished all earlier work.
 *
 * That holds also when it reports the stream's error or a fault, so memory is then safe to reuse.
 * The exceptions are the library's CUEXEC_E_NOT_SYNCED, CUEXEC_E_DEADLOCK, CUEXEC_E_CLOSED and
 * CUEXEC_E_FORKED, which say that the sync could not be made or waited for.
 */
CUEXEC_API cuexec_future *cuexec_stream_sync(cuexec_stream *stream) CUEXEC_MUST_USE;

/** As cuexec_stream_sync(), but it takes its place in the stream on its first poll or wait. */
CUEXEC_API cuexec_future *cuexec_stream_sync_lazy(cuexec_stream *stream) CUEXEC_MUST_USE;

/** Clears the stream's error for the work that is submitted after this. A fault stays. */
CUEXEC_API cuexec_status cuexec_stream_recover(cuexec_stream *stream);

/** Skips the stream's work that has not reached the driver, and fails it with CUEXEC_E_CANCELLED.
 *
 * Sleeps and waits for futures end early. Waits for events, records, frees and host functions still
 * take place.
 */
CUEXEC_API cuexec_status cuexec_stream_cancel(cuexec_stream *stream);

/** Work for the host device. Any value but CUEXEC_OK is a fault, as a trap is on a GPU. */
typedef cuexec_status (*cuexec_host_work_fn)(void *arg);

/** Enqueues `fn` on a native handle of the host device, as a closure would a kernel on a GPU. */
CUEXEC_API cuexec_status cuexec_host_enqueue(void *native_stream, cuexec_host_work_fn fn,
                                             void *arg);

#endif
