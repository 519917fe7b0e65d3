/* The table of calls behind which every device sits.
 *
 * Only the owner thread calls it. A call returns CUEXEC_OK or a code, and on failure it has set
 * the thread's last error (base/error.h) to the cause. No call waits for work on the device,
 * unless its comment says so.
 */
#ifndef CX_DEVICE_DEVICE_H
#define CX_DEVICE_DEVICE_H

#include "device/builtin.h"

#include <cuexec/kernel.h>
#include <cuexec/runtime.h>
#include <stdatomic.h>
#include <string.h>

/* The most operations that one chain holds. An update kernel may lead them, and a fence follow. */
#define CHAIN_MAX 64
_Static_assert(UPDATE_NODES == CHAIN_MAX + 1, "an update kernel reaches every node behind it");

/* The most chains with an update kernel, those that were freed but are not yet gone included. */
#define UPDATE_LISTS 16
_Static_assert(UPDATE_LISTS <= 32, "each has a bit in `lists_taken`");

/* The size of a cudaLaunchAttribute. */
#define ATTRIBUTE_BYTES 72

/* A flag for a node of a chain: it starts once the kernel before it has started. */
#define LAUNCH_EARLY (1U << 16)

struct device {
    const struct device_ops *ops;
    int id; /* a GPU's ordinal or CUEXEC_DEVICE_HOST */
    cuexec_dim3 max_grid, max_block;
    size_t max_shared_bytes;
    bool unpinning_waits; /* `pinned_free` waits for running work */
    /* Each is NULL until a kernel has been loaded, and for good if the device cannot run it. The
     * update kernel may come only with `update_load`. */
    const struct device_kernel *builtins[BUILTIN_COUNT];
    bool update_tried; /* whoever calls `update_load` sets it, so that there is one try */
    struct update_list *update_lists; /* UPDATE_LISTS of them, which come with that kernel */
    uint32_t lists_taken; /* a bit for each: from `chain_new` until some time after `chain_free` */
};

/* A word of host memory that the device writes fence values to, with its address on each side. */
struct fence_word {
    _Atomic uint64_t *host;
    uint64_t address;
};

struct device_param {
    size_t offset, size; /* within a launch's packed arguments */
};

/* Loaded code. The device allocates it, for free(). Only `childless` and `can_chain` ever
 * change, on the owner. */
struct device_kernel {
    const char *name;
    uintptr_t code; /* equal for two loads of the same code */
    const struct device_param *params;
    size_t param_count;
    size_t args_size;
    unsigned max_threads;
    cuexec_dim3 cluster;        /* the shape that must divide its grid, or all 0 */
    struct device_graph *graph; /* if it is not code, but stands for this in a chain */
    bool builtin;
    bool childless;     /* it is known not to launch kernels */
    bool needs_cluster; /* it cannot run outside a cluster */
    bool can_chain;     /* as far as is known, it runs in a chain as it would by itself */
};

struct device_launch {
    const struct device_kernel *kernel;
    cuexec_launch_options shape;
    unsigned char *args; /* kernel->args_size bytes, copied by the call that gets them */
};

static inline uint32_t update_list_bit(const struct device *device, const struct update_list *list)
{
    return UINT32_C(1) << (list - device->update_lists);
}

/* For `chain_new`: takes the list of an update kernel's launch, or returns NULL for any other. */
static inline struct update_list *update_list_take(struct device *device,
                                                   const struct device_launch *launch)
{
    if (launch->kernel != device->builtins[BUILTIN_UPDATE])
        return NULL;
    struct update_args args;
    memcpy(&args, launch->args, sizeof args);
    device->lists_taken |= update_list_bit(device, args.list);
    return args.list;
}

/* A fixed sequence of kernels and graphs that one call launches. Changing it leaves earlier
 * launches as they were. Its launches run one after another even on different streams. */
struct device_chain;

/* The start of a graph that was captured. */
struct device_graph {
    uint64_t entries; /* that a launch takes in the driver's queues, as far as its nodes decide */
    size_t kernels;
    bool plain; /* it holds only kernels, fills and copies that the device makes alone */
    bool once;  /* it copies pageable memory, so only its first launch is as the closure meant */
    uint64_t contents; /* after a strict check: a digest of its arguments and shapes */
    bool single;       /* it can have only one instance at a time */
};

/* Rows of bytes. With one row, the pitches do not matter. */
struct device_copy {
    unsigned char *dst;
    const unsigned char *src;
    size_t dst_pitch, src_pitch, width, height;
};

/* Makes a copy within the host, on this thread. */
static inline void copy_rows(const struct device_copy *copy)
{
    for (size_t row = 0; row < copy->height; row++)
        memcpy(copy->dst + row * copy->dst_pitch, copy->src + row * copy->src_pitch, copy->width);
}

struct device_memory {
    size_t total, free, reserved;
};

enum residence {
    RESIDENCE_PAGEABLE,
    RESIDENCE_REACHABLE, /* host memory that the device copies without the owner's waiting */
    RESIDENCE_MANAGED,
    RESIDENCE_DEVICE,
};

/* What a range of the program's memory is. */
struct location {
    enum residence residence;
    bool in_reach;      /* a kernel can read and write all of it, without a page fault */
    bool partly_pinned; /* it counts as pageable, but the driver would refuse it */
};

struct device_ops {
    /* Frees the device, after its streams and chains. May wait for running work. */
    void (*close)(struct device *);
    /* The process is exiting: writes out what kernels have printed, and from then on frees host
     * memory only. */
    void (*abandon)(struct device *);
    /* Makes the device current again and forgets the last error. Fails if it was reset. */
    cuexec_status (*restore)(struct device *);
    /* Fails only after a fault that has stopped all work for good. */
    cuexec_status (*probe)(struct device *);

    /* Lets the device write whole pages of words. Unmapping may wait for running work. */
    cuexec_status (*map)(struct device *, void *pages, size_t size, uint64_t *address);
    void (*unmap)(struct device *, void *pages);

    cuexec_status (*stream_new)(struct device *, int priority, void **stream);
    /* Checks a foreign handle, and gives the one to use for it. */
    cuexec_status (*stream_wrap)(struct device *, void *foreign, void **stream);
    void (*stream_free)(struct device *, void *stream, bool wrapped);
    /* Gives CUEXEC_PENDING if the stream is capturing. With `end`, it ends and discards that. */
    cuexec_status (*stream_check)(struct device *, void *stream, bool end);
    /* Whether a chain launches on it as a kernel would, which some of its attributes rule out. */
    bool (*stream_can_chain)(struct device *, void *stream);
    /* Whether the stream has finished. It never waits. */
    bool (*stream_query)(struct device *, void *stream);
    /* If the stream has finished, has the driver do what else a synchronization does, and returns
     * true. It then writes out what kernels have printed, which it also does for no stream, and its
     * memory pools give back what the stream has freed. */
    bool (*stream_sync)(struct device *, void *stream);
    /* Writes `value` once the stream's earlier work is done and visible; never after a fault. Until
     * then it blocks other streams that share its hardware queue. If `event` is not NULL, it
     * records that instead, which blocks nothing and writes nothing. */
    cuexec_status (*fence)(struct device *, void *stream, struct fence_word, uint64_t value,
                           void *event);

    /* May wait for running work. */
    cuexec_status (*kernel_load)(struct device *, const cuexec_kernel_options *,
                                 struct device_kernel **);
    /* Loads the update kernel and its lists. May wait for running work. */
    cuexec_status (*update_load)(struct device *);
    cuexec_status (*launch)(struct device *, void *stream, const struct device_launch *);

    /* Makes room in advance for that many more streams and graphs, making which would otherwise
     * wait for running kernels now and then. This may wait for them. Returns how many it has room
     * for. */
    size_t (*reserve)(struct device *, size_t count);
    /* It may clear a kernel's `can_chain`, and then fails. If the first link is the update kernel,
     * it takes that one's list and sets its `nodes`. Such a chain has no child graphs, and is
     * patched only while it is not in flight. */
    cuexec_status (*chain_new)(struct device *, const struct device_launch *const *, size_t count,
                               struct device_chain **);
    /* Changes the shape and arguments of one link, never its kernel or flags. A refusal changes
     * nothing. */
    cuexec_status (*chain_patch)(struct device *, struct device_chain *, size_t index,
                                 const struct device_launch *);
    /* Also fails if a limit or an attribute that the chain was built with has changed. */
    cuexec_status (*chain_launch)(struct device *, void *stream, struct device_chain *);
    /* The chain may still be in flight. */
    void (*chain_free)(struct device *, struct device_chain *);

    /* A wait binds at once to the latest recording. */
    cuexec_status (*event_new)(struct device *, bool timed, void **event);
    cuexec_status (*event_record)(struct device *, void *stream, void *event);
    cuexec_status (*event_wait)(struct device *, void *stream, void *event);
    /* Gives CUEXEC_PENDING until the device has passed it. With `sync`, it then does the same as
     * `stream_sync`. */
    cuexec_status (*event_query)(struct device *, void *event, bool sync);
    cuexec_status (*event_elapsed)(struct device *, void *start, void *end, int64_t *ns);
    /* Just before `close`. */
    void (*event_free)(struct device *, void *event);

    /* In stream order. Running out gives CUEXEC_E_NO_MEMORY, as it does for pinned memory. */
    cuexec_status (*memory_alloc)(struct device *, void *stream, size_t size, void **memory);
    /* In stream order; with no stream, the device has finished with the memory. */
    cuexec_status (*memory_free)(struct device *, void *stream, void *memory);
    cuexec_status (*memory_trim)(struct device *, size_t keep);
    cuexec_status (*memory_query)(struct device *, struct device_memory *);
    cuexec_status (*pinned_alloc)(struct device *, size_t size, void **memory);
    /* The device has finished with the memory. */
    void (*pinned_free)(struct device *, void *memory);
    /* Just before `close`, for memory of either kind that the device may not have finished with. */
    void (*memory_discard)(struct device *, void *memory, bool pinned);
    cuexec_status (*locate)(struct device *, const void *memory, size_t size, struct location *);
    /* One side is device memory, and the other is that or reachable. */
    cuexec_status (*copy)(struct device *, void *stream, const struct device_copy *);
    /* Uses no `src`. */
    cuexec_status (*fill)(struct device *, void *stream, const struct device_copy *, int value);

    /* From this until `capture_end`, what is enqueued on the stream is kept and does not run. One
     * capture is open at a time. */
    cuexec_status (*capture_begin)(struct device *, void *stream);
    /* In between: makes what was just enqueued run as it would have outside a capture, or fails and
     * dooms the capture. With `strict`, it also fails where it could only try. */
    cuexec_status (*capture_check)(struct device *, void *stream, bool strict);
    cuexec_status (*capture_end)(struct device *, void *stream, struct device_graph **);
    void (*graph_free)(struct device *, struct device_graph *);
    /* Makes `*instance`, which may be NULL or in flight, one that runs the graph, and says whether
     * it had to be built anew. On failure it is NULL. An instance's launches are ordered as a
     * chain's. */
    cuexec_status (*instance_set)(struct device *, struct device_graph *, void **instance,
                                  bool *built);
    cuexec_status (*instance_launch)(struct device *, void *stream, struct device_graph *,
                                     void *instance);
    void (*instance_free)(struct device *, void *instance);
};

/* Opens the device that `id` asks for, CUEXEC_DEVICE_AUTO included, and makes it current. Where it
 * runs the program's code on threads of its own, they are in the scope of `scope_object`. */
cuexec_status cx_device_open(int id, const void *scope_object, struct device **out);

/* Allocates a kernel with its name and room for its parameters, all in one block for free(). The
 * device's own struct, of `size` bytes, starts with it. */
struct device_kernel *cx_device_kernel_new(size_t size, const char *name, size_t param_count,
                                           struct device_param **params);

#endif
