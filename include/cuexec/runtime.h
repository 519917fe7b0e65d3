/** @file
 * Runtimes: one device each, and one owner thread that makes all of the library's calls to it.
 */
#ifndef CUEXEC_RUNTIME_H
#define CUEXEC_RUNTIME_H

#include <cuexec/types.h>

/** The devices that are not a GPU's ordinal. */
enum cuexec_device {
    /** What `CUEXEC_DEVICE` says (`host` or an ordinal), else GPU 0. Where there is no driver or
     * no GPU, the host device, with a line in the log. */
    CUEXEC_DEVICE_AUTO = -1,
    /** Asynchronous streams on CPU threads, which run the host twins of kernels. */
    CUEXEC_DEVICE_HOST = -2,
};

/** Bits of cuexec_runtime_options::flags. */
enum cuexec_runtime_flag {
    /** A closure past `max_closures` fails with CUEXEC_E_FULL, where it would have blocked. */
    CUEXEC_RUNTIME_FAIL_WHEN_FULL = 1 << 0,
    /** Launch every kernel by itself, never as part of a cached graph. */
    CUEXEC_RUNTIME_NO_FUSION = 1 << 1,
    /** For finding a kernel that faults: no fusion, and each operation of a stream waits until the
     * one before has finished. `CUEXEC_SYNC=1` sets it for every runtime. */
    CUEXEC_RUNTIME_SYNC_EACH = 1 << 2,
    /** For finding a closure that breaks the rules of cuexec_stream_call_capturable() or
     * cuexec_stream_call_cached(): each one is captured and checked, whatever the timing. Those on
     * a shared handle are not, nor is a cached one while it cannot be cached. It is slow.
     * `CUEXEC_CHECK=1` sets it for every runtime.
     */
    CUEXEC_RUNTIME_CHECK_CAPTURES = 1 << 3,
    /** Its waiters and its owner thread spin for up to a second, where CPUs are spare. By default
     * they spin for a few milliseconds. Without either flag, `CUEXEC_WAIT=latency` sets this one.
     */
    CUEXEC_RUNTIME_LOWEST_LATENCY = 1 << 4,
    /** They sleep at once. Without either flag, `CUEXEC_WAIT=cpu` sets this one. */
    CUEXEC_RUNTIME_LEAST_CPU = 1 << 5,
};

/** How to start a runtime. Begin with #CUEXEC_RUNTIME_OPTIONS_INIT. */
typedef struct cuexec_runtime_options {
    size_t size;               /**< The size of this struct. */
    int device;                /**< A GPU's ordinal or a #cuexec_device. Default: AUTO. */
    unsigned flags;            /**< Any of #cuexec_runtime_flag. Default: none. */
    size_t max_closures;       /**< Plain closures that may wait to start. 0: 16384. */
    size_t fusion_cache_bytes; /**< Device memory for cached graphs. 0: 64 MiB. */
    size_t max_device_bytes;   /**< The most that device buffers may take. 0: no limit. */
    size_t release_threshold;  /**< Unused memory above this goes back. Default: SIZE_MAX. */
    size_t pinned_cache_bytes; /**< Pinned memory that is kept for reuse. 0: 256 MiB. */
    size_t staging_slots;      /**< Pinned chunks that large pageable copies share. 0: 16. */
    size_t staging_slot_bytes; /**< The size of one. 0: 2 MiB. */
    uint64_t watchdog_ns;      /**< Log a closure that holds the owner this long. 0: never. */
    /** The CPUs for the library's threads, such as "0-3,8". It is read during the call. NULL: those
     * that `CUEXEC_CPUS` lists, else the process's, however the calling thread is bound. */
    const char *cpus;
} cuexec_runtime_options;

/* clang-format off */
/** The default runtime options. */
#define CUEXEC_RUNTIME_OPTIONS_INIT \
    {sizeof(cuexec_runtime_options), CUEXEC_DEVICE_AUTO, 0, 0, 0, 0, SIZE_MAX, 0, 0, 0, 0, NULL}
/* clang-format on */

/** Starts a runtime on the device's primary context, and blocks until it is ready.
 *
 * Fails with CUEXEC_E_NO_DEVICE if the GPU does not exist or its driver is too old, with the
 * device's code if it does not start, and with CUEXEC_E_INVALID for bad options or a bad
 * value in one of the `CUEXEC_` variables.
 */
CUEXEC_API cuexec_status cuexec_runtime_new(const cuexec_runtime_options *options,
                                            cuexec_runtime **out);

/** Refuses new work, blocks until the accepted work has finished, and releases the runtime.
 *
 * Tasks finish first, and can submit until then; one that waits for a stream which only a lease can
 * free fails with CUEXEC_E_CLOSED.
 *
 * Its futures, streams, events and pools stay valid and must still be released; new work on them
 * fails with CUEXEC_E_CLOSED. The status is about the release, not about the work:
 * CUEXEC_E_DEADLOCK on one of the runtime's own threads and CUEXEC_E_INVALID for the default
 * runtime leave it running. During exit it waits for a second at most, then gives CUEXEC_E_CLOSED.
 */
CUEXEC_API cuexec_status cuexec_runtime_destroy(cuexec_runtime *runtime);

/** Sets the options of the default runtime. Fails with CUEXEC_E_INVALID once that has started. */
CUEXEC_API cuexec_status cuexec_runtime_configure_default(const cuexec_runtime_options *options);

/** Gives the default runtime, which lives until exit. Its first use blocks while it starts. */
CUEXEC_API cuexec_status cuexec_runtime_default(cuexec_runtime **out);

/** Returns a synchronize-future for all that the runtime has accepted: closures, streams and tasks.
 *
 * It blocks no other work. It waits for all even if a stream has failed, and names that stream.
 */
CUEXEC_API cuexec_future *cuexec_runtime_sync(cuexec_runtime *runtime) CUEXEC_MUST_USE;

/** Gives the device that the runtime got: a GPU's ordinal or CUEXEC_DEVICE_HOST. */
CUEXEC_API cuexec_status cuexec_runtime_device(cuexec_runtime *runtime, int *out);

/** Returns CUEXEC_OK, or the first fault that the runtime has seen, which it keeps for good.
 *
 * It asks neither the owner thread nor the device. The message names the work that was in flight.
 */
CUEXEC_API cuexec_status cuexec_runtime_health(cuexec_runtime *runtime);

/** What a runtime has done since it started. Begin with #CUEXEC_STATS_INIT. */
typedef struct cuexec_stats {
    size_t size;                /**< The size of this struct. */
    uint64_t closures_queued;   /**< Plain closures that wait to start now. */
    uint64_t launches_fused;    /**< Kernels that went out as part of a cached graph. */
    uint64_t launches_single;   /**< Kernels that went out by themselves. */
    uint64_t operations_queued; /**< Operations that streams have accepted and not issued yet. */
    uint64_t owner_busy_ns;     /**< The owner thread's time, less its spinning and sleeping. */
    uint64_t owner_stuck_ns;    /**< How long the closure that the watchdog logged has run, or 0. */
    uint64_t device_bytes; /**< In device buffers now, including frees that wait for a stream. */
    uint64_t pinned_bytes; /**< Pinned now, including the cache. */

    /** What the library has asked of the driver: each launch, copy, fence, change to a graph's node
     * and so on counts one, and so does building a graph. The calls of closures are not counted. */
    uint64_t driver_calls;
    uint64_t graphs_launched;  /**< The library's own batches, not replays of a #cuexec_graph. */
    uint64_t graph_operations; /**< Operations in them. Divide by that for their mean length. */
    /* What kept each of those graphs from being longer. These add up to `graphs_launched`. */
    uint64_t graphs_ended_by_sync;    /**< A sync or a flush came next. */
    uint64_t graphs_ended_by_copy;    /**< A copy or a fill came next, and could not join. */
    uint64_t graphs_ended_by_closure; /**< A stream closure came next, and could not join. */
    uint64_t graphs_ended_by_other;   /**< Any other operation came next, and could not join. */
    uint64_t graphs_ended_by_pause;   /**< The owner had not got the next one yet. */
    uint64_t graphs_ended_by_limit;   /**< It was as long as the library lets it be. */
    uint64_t graphs_ended_by_cache;   /**< It was cut to a length that the cache has or keeps. */
} cuexec_stats;

/* clang-format off */
/** Statistics that are ready to be filled. */
#define CUEXEC_STATS_INIT \
    {sizeof(cuexec_stats), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}
/* clang-format on */

/** Fills `stats`, without the owner thread's help. Each figure is read at its own moment. */
CUEXEC_API cuexec_status cuexec_runtime_stats(cuexec_runtime *runtime, cuexec_stats *stats);

/** Reads and clears the last error of one copy of cudart. */
typedef cuexec_status (*cuexec_last_error_fn)(void);

/** A copy of cudart in the program. cuexec/cuda.h keeps one for each file that includes it. */
typedef struct cuexec_cudart {
    const void *identity;            /**< An address that is the same for the same cudart. */
    cuexec_last_error_fn last_error; /**< A GPU's owner thread calls it after each closure. */
    struct cuexec_cudart *next;      /**< The library's. */
    struct cuexec_cudart *same;      /**< The library's. */
} cuexec_cudart;

/** Keeps a closure's last error in `cudart` from reaching the next. It is borrowed until detached.
 *
 * If a GPU's runtime has started and no adapter of that cudart is attached, this calls `last_error`
 * once. An owner thread that made a plug-in's first CUDA call could deadlock with the loader.
 */
CUEXEC_API void cuexec_cudart_attach(cuexec_cudart *cudart);

/** Undoes cuexec_cudart_attach(). Except at exit, it blocks while an owner thread is calling it. */
CUEXEC_API void cuexec_cudart_detach(cuexec_cudart *cudart);

/** In a closure on a GPU: clears the last errors of the attached cudarts, and returns one of them.
 *
 * That is how a closure learns of a `<<<...>>>` that CUDA refused. It returns CUEXEC_OK if there is
 * none. On the host device and on other threads it asks no cudart, which would start the driver.
 */
CUEXEC_API cuexec_status cuexec_cudart_take_error(void);

#endif
