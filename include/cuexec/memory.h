/** @file
 * Buffers on the device and in pinned host memory, and copies between them and other memory.
 *
 * A buffer keeps track of the streams that it was given to, and its memory is released only after
 * their work. The copies here give it to their stream; for a kernel on another stream than the one
 * that allocated it, call cuexec_buffer_share() or cuexec_buffer_hand().
 *
 * A range outside a buffer, a pitch below the width, a copy onto its own source and a buffer of
 * another runtime give CUEXEC_E_INVALID, and fail the stream. Moving no bytes does nothing.
 * The future of a copy that is refused fails at once, and says nothing about earlier work.
 */
#ifndef CUEXEC_MEMORY_H
#define CUEXEC_MEMORY_H

#include <cuexec/types.h>

/** Memory of a known size. Its bytes are valid until it is freed or its runtime is destroyed. */
typedef struct cuexec_buffer cuexec_buffer;

/** Allocates device memory in stream order, and blocks until the stream has come that far.
 *
 * That takes one trip to the owner thread, unless the library holds the stream. If frees that were
 * submitted earlier could make room, it waits for them, unless they may be waiting for the calling
 * task or host function. Running out gives CUEXEC_E_NO_MEMORY and
 * does not fail the stream; nor does a size of 0, which gives CUEXEC_E_INVALID.
 */
CUEXEC_API cuexec_status cuexec_buffer_new(cuexec_stream *stream, size_t size, cuexec_buffer **out);

/** As cuexec_buffer_new(), but returns a future that is ready when the buffer has its address.
 *
 * `*out` is set at once, and can be used in copies at once. Unless it is NULL, it must be freed
 * whatever the future's result.
 */
CUEXEC_API cuexec_future *cuexec_buffer_new_async(cuexec_stream *stream, size_t size,
                                                  cuexec_buffer **out) CUEXEC_MUST_USE;

/** Allocates pinned host memory, which kernels can reach too. It is not cleared.
 *
 * Unless the cache has some, this blocks for one trip to the owner thread.
 */
CUEXEC_API cuexec_status cuexec_buffer_new_pinned(cuexec_runtime *runtime, size_t size,
                                                  cuexec_buffer **out);

/** As cuexec_buffer_new_pinned(), in the manner of cuexec_buffer_new_async(). */
CUEXEC_API cuexec_future *cuexec_buffer_new_pinned_async(cuexec_runtime *runtime, size_t size,
                                                         cuexec_buffer **out) CUEXEC_MUST_USE;

/** Makes a buffer of the program's own device or managed memory, as from `cudaMalloc`, PyTorch or
 * RMM, and gives it to `stream`. Blocks for one trip to the owner thread.
 *
 * The memory is borrowed until `release(arg)` is called, unless `release` is NULL. That happens
 * once, never on the owner thread, when the buffer has been freed and its streams have finished
 * with it. If this call fails, it happens at once. The memory does not count as the runtime's.
 */
CUEXEC_API cuexec_status cuexec_buffer_wrap(cuexec_stream *stream, void *memory, size_t size,
                                            cuexec_destructor release, void *arg,
                                            cuexec_buffer **out);

/** Releases a buffer without waiting, and without delaying any stream. It is never refused.
 *
 * The memory stays until every stream that was given the buffer has finished its work so far, and
 * so have the child tasks that were started from those streams.
 */
CUEXEC_API cuexec_status cuexec_buffer_free(cuexec_buffer *buffer);

/** Returns the buffer's address, or NULL while it has none. */
CUEXEC_API void *cuexec_buffer_data(const cuexec_buffer *buffer);

/** Returns the size that was asked for. */
CUEXEC_API size_t cuexec_buffer_size(const cuexec_buffer *buffer);

/** Gives the buffer to a stream, whose later work waits for the allocation and for nothing else. */
CUEXEC_API cuexec_status cuexec_buffer_share(cuexec_buffer *buffer, cuexec_stream *stream);

/** Gives the buffer to `to`, whose later work waits for the work so far of `from`, and its error.
 */
CUEXEC_API cuexec_status cuexec_buffer_hand(cuexec_buffer *buffer, cuexec_stream *from,
                                            cuexec_stream *to);

/** As `cudaMemcpyAsync` with `cudaMemcpyDefault`, on plain pointers: device, pinned, managed or
 * pageable memory, or another GPU's.
 *
 * Both are borrowed until a later sync of the stream is ready. Unlike in CUDA, that holds for
 * pageable memory too, so a source on the stack must outlive that sync. A pointer that CUDA refuses
 * fails the stream. Ranges that overlap give CUEXEC_E_INVALID. No buffer is given to the stream by
 * this.
 */
CUEXEC_API cuexec_status cuexec_stream_memcpy(cuexec_stream *stream, void *dst, const void *src,
                                              size_t size);

/** As `cudaMemsetAsync`, on a plain pointer of any such kind, which is borrowed in the same way. */
CUEXEC_API cuexec_status cuexec_stream_memset(cuexec_stream *stream, void *dst, int value,
                                              size_t size);

/** Sets `size` bytes, from `offset` on, to `value`. */
CUEXEC_API cuexec_status cuexec_stream_fill(cuexec_stream *stream, cuexec_buffer *dst,
                                            size_t offset, size_t size, unsigned char value);

/** As cuexec_stream_fill(), for `height` rows of `width` bytes that start `pitch` bytes apart. */
CUEXEC_API cuexec_status cuexec_stream_fill_2d(cuexec_stream *stream, cuexec_buffer *dst,
                                               size_t offset, size_t pitch, size_t width,
                                               size_t height, unsigned char value);

/** Copies between two buffers of either kind. */
CUEXEC_API cuexec_status cuexec_stream_copy(cuexec_stream *stream, cuexec_buffer *dst,
                                            size_t dst_offset, cuexec_buffer *src,
                                            size_t src_offset, size_t size);

/** As cuexec_stream_copy(), for `height` rows of `width` bytes. */
CUEXEC_API cuexec_status cuexec_stream_copy_2d(cuexec_stream *stream, cuexec_buffer *dst,
                                               size_t dst_offset, size_t dst_pitch,
                                               cuexec_buffer *src, size_t src_offset,
                                               size_t src_pitch, size_t width, size_t height);

/** Copies from any host memory, and returns a synchronize-future for that point of the stream.
 *
 * `src` is borrowed until the future is ready. Pageable memory is read after the stream's earlier
 * host functions and downloads, but maybe before its earlier kernels have ended.
 */
CUEXEC_API cuexec_future *cuexec_stream_upload(cuexec_stream *stream, cuexec_buffer *dst,
                                               size_t dst_offset, const void *src,
                                               size_t size) CUEXEC_MUST_USE;

/** As cuexec_stream_upload(), for `height` rows of `width` bytes. */
CUEXEC_API cuexec_future *cuexec_stream_upload_2d(cuexec_stream *stream, cuexec_buffer *dst,
                                                  size_t dst_offset, size_t dst_pitch,
                                                  const void *src, size_t src_pitch, size_t width,
                                                  size_t height) CUEXEC_MUST_USE;

/** As cuexec_stream_upload(), but `src` is copied before this returns, and can be reused at once.
 */
CUEXEC_API cuexec_status cuexec_stream_upload_snapshot(cuexec_stream *stream, cuexec_buffer *dst,
                                                       size_t dst_offset, const void *src,
                                                       size_t size);

/** As cuexec_stream_upload_snapshot(), for `height` rows of `width` bytes. */
CUEXEC_API cuexec_status cuexec_stream_upload_snapshot_2d(cuexec_stream *stream, cuexec_buffer *dst,
                                                          size_t dst_offset, size_t dst_pitch,
                                                          const void *src, size_t src_pitch,
                                                          size_t width, size_t height);

/** Copies to any host memory, and returns a synchronize-future for that point of the stream.
 *
 * `dst` is borrowed until the future is ready. A later sync of the stream covers the copy too.
 */
CUEXEC_API cuexec_future *cuexec_stream_download(cuexec_stream *stream, void *dst,
                                                 cuexec_buffer *src, size_t src_offset,
                                                 size_t size) CUEXEC_MUST_USE;

/** As cuexec_stream_download(), for `height` rows of `width` bytes. */
CUEXEC_API cuexec_future *cuexec_stream_download_2d(cuexec_stream *stream, void *dst,
                                                    size_t dst_pitch, cuexec_buffer *src,
                                                    size_t src_offset, size_t src_pitch,
                                                    size_t width, size_t height) CUEXEC_MUST_USE;

/** As `cudaMallocAsync` from the runtime's pool, for the temporary storage of a closure or a
 * library. The memory is aligned to 256 bytes, and counts against `max_device_bytes`.
 *
 * In a closure it acts at once, and a NULL `runtime` is the closure's own. Elsewhere it blocks for
 * one trip to the owner thread. `native_stream` is as for cuexec_stream_wrap(). It never waits for
 * frees: running out gives CUEXEC_E_NO_MEMORY. A size of 0 gives NULL.
 */
CUEXEC_API cuexec_status cuexec_scratch_new(cuexec_runtime *runtime, void *native_stream,
                                            size_t size, void **out);

/** As `cudaFreeAsync`, for what cuexec_scratch_new() gave, and in the same manner. NULL is ignored.
 *
 * A closure that may be captured must free all the scratch that it allocates, and no other. What is
 * never freed goes with the runtime, unless it was captured: that stays until the process ends.
 */
CUEXEC_API cuexec_status cuexec_scratch_free(cuexec_runtime *runtime, void *native_stream,
                                             void *memory);

/** Figures in bytes. Begin with #CUEXEC_MEMORY_INFO_INIT. */
typedef struct cuexec_memory_info {
    size_t size;          /**< The size of this struct. */
    size_t device_total;  /**< All that the device has. */
    size_t device_free;   /**< What nobody on the device has taken. */
    size_t reserved;      /**< What the runtime's pool has taken, in use or not. */
    size_t in_use;        /**< Device buffers and scratch that have not been freed. */
    size_t freeing;       /**< Device buffers that are freed, and wait for their streams. */
    size_t pinned_in_use; /**< Pinned buffers and staging, as rounded up. */
    size_t pinned_cached; /**< Pinned memory that is kept for reuse. */
} cuexec_memory_info;

/* clang-format off */
/** Figures that are ready to be filled. */
#define CUEXEC_MEMORY_INFO_INIT {sizeof(cuexec_memory_info), 0, 0, 0, 0, 0, 0, 0}
/* clang-format on */

/** Returns a future that fills `*info`, which is borrowed until then. */
CUEXEC_API cuexec_future *cuexec_memory_query(cuexec_runtime *runtime,
                                              cuexec_memory_info *info) CUEXEC_MUST_USE;

/** Returns a future that waits for earlier frees as an allocation does, and then gives unused
 * memory back.
 *
 * The pool shrinks to `keep` bytes or to what is in use, and the pinned cache is emptied.
 */
CUEXEC_API cuexec_future *cuexec_memory_trim(cuexec_runtime *runtime, size_t keep) CUEXEC_MUST_USE;

#endif
