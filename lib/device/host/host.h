/* What the files of the host device share.
 *
 * A stream is a queue of commands. While it has any, one helper thread runs them in order.
 */
#ifndef CX_DEVICE_HOST_HOST_H
#define CX_DEVICE_HOST_HOST_H

#include "base/error.h"
#include "base/helper.h"
#include "base/tree.h"
#include "device/device.h"

#include <pthread.h>

struct host {
    struct device device;
    const void *scope_object;
    struct update_list update_lists[UPDATE_LISTS];
    pthread_mutex_t lock; /* guards what follows, and the streams */
    pthread_cond_t stream_ended;
    struct list streams;
    struct tree streams_by_address;
    struct fifo events; /* those that were freed, which commands may point to until the close */
    struct host_stream *legacy;
    void *regions; /* its memory, in a tree of <search.h> */
    size_t reserved;
    size_t running;     /* commands */
    struct error fault; /* once set, every command is skipped */
};

struct host_kernel {
    struct device_kernel kernel;
    cuexec_host_kernel_fn twin;
};

/* The start of a block from cx_host_command_new(), which can be copied as bytes. */
struct command {
    struct link link;
    size_t size;
    /* Called once, without the lock. Sets the last error if it fails, which is a fault. */
    cuexec_status (*run)(struct command *);
    /* Called with the lock: the list to park its stream in, or NULL if it can run. The function is
     * NULL if it always can. */
    struct list *(*waits_in)(const struct command *);
    struct region *frees; /* or NULL: memory that goes with the last copy of this command */
};

static inline struct host *host_of(struct device *device)
{
    return CONTAINER_OF(device, struct host, device);
}

/* Makes what the program's code returned a fault of the device. */
static inline cuexec_status host_fault(const char *what, const char *name, cuexec_status returned)
{
    cuexec_status status = returned == CUEXEC_PENDING ? CUEXEC_E_INVALID : returned;
    return cx_fail(CUEXEC_ORIGIN_DEVICE, status, "%s %s returned %d", what, name, returned);
}

/* Returns NULL, with the last error set, if memory has run out. */
void *cx_host_command_new(size_t size, cuexec_status (*run)(struct command *));
void cx_host_command_free(struct command *);
void cx_host_free_commands(struct fifo *commands);

/* Enqueues the commands in one step, and owns them from then on. */
void cx_host_submit(void *native, struct fifo commands);
void cx_host_submit_one(void *stream, struct command *);

/* Adds copies of its commands. After a failure, some may have been added. */
cuexec_status cx_host_append_graph(struct fifo *to, struct device_graph *);
/* Enqueues copies of all of them, or fails and enqueues none. */
cuexec_status cx_host_submit_copies(void *stream, const struct fifo *commands);
/* Sends what is enqueued from now on to `graph`, or with NULL to the stream. Returns the last. */
struct fifo *cx_host_divert(void *native, struct fifo *graph);

/* With the lock: these have the streams in one list, or all that are parked, look at their next
 * commands again. */
void cx_host_unpark(struct list *parked);
void cx_host_unpark_streams(struct host *);

/* Gives the device the twins of the library's own kernels. */
void cx_host_builtins_set(struct device *);
cuexec_status cx_host_update_load(struct device *);

/* Without the lock: these count the commands that free a region. */
void cx_host_region_retain(struct region *);
void cx_host_region_release(struct region *);
void cx_host_memory_close(struct host *);

/* The entries of the table that are not in device.c. */
cuexec_status cx_host_stream_new(struct device *, int priority, void **out);
cuexec_status cx_host_stream_wrap(struct device *, void *foreign, void **out);
cuexec_status cx_host_stream_check(struct device *, void *native, bool end);
bool cx_host_stream_query(struct device *, void *native);
void cx_host_stream_free(struct device *, void *native, bool wrapped);
cuexec_status cx_host_fence(struct device *, void *stream, struct fence_word, uint64_t value);
cuexec_status cx_host_event_query(struct device *, void *queried, bool sync);
cuexec_status cx_host_event_new(struct device *, bool timed, void **out);
cuexec_status cx_host_event_record(struct device *, void *stream, void *event);
cuexec_status cx_host_event_wait(struct device *, void *stream, void *event);
cuexec_status cx_host_event_elapsed(struct device *, void *start, void *end, int64_t *ns);
void cx_host_event_free(struct device *, void *event);
cuexec_status cx_host_kernel_load(struct device *, const cuexec_kernel_options *,
                                  struct device_kernel **);
cuexec_status cx_host_launch(struct device *, void *stream, const struct device_launch *);
cuexec_status cx_host_chain_new(struct device *, const struct device_launch *const *, size_t count,
                                struct device_chain **);
cuexec_status cx_host_chain_patch(struct device *, struct device_chain *, size_t index,
                                  const struct device_launch *);
cuexec_status cx_host_chain_launch(struct device *, void *stream, struct device_chain *);
void cx_host_chain_free(struct device *, struct device_chain *);
cuexec_status cx_host_memory_alloc(struct device *, void *stream, size_t size, void **memory);
cuexec_status cx_host_memory_free(struct device *, void *stream, void *memory);
cuexec_status cx_host_memory_trim(struct device *, size_t keep);
cuexec_status cx_host_memory_query(struct device *, struct device_memory *);
cuexec_status cx_host_pinned_alloc(struct device *, size_t size, void **memory);
void cx_host_pinned_free(struct device *, void *memory);
void cx_host_memory_discard(struct device *, void *memory, bool pinned);
cuexec_status cx_host_locate(struct device *, const void *memory, size_t size, struct location *);
cuexec_status cx_host_copy(struct device *, void *stream, const struct device_copy *);
cuexec_status cx_host_fill(struct device *, void *stream, const struct device_copy *, int value);
cuexec_status cx_host_capture_begin(struct device *, void *stream);
cuexec_status cx_host_capture_end(struct device *, void *stream, struct device_graph **out);
void cx_host_graph_free(struct device *, struct device_graph *graph);
cuexec_status cx_host_instance_set(struct device *, struct device_graph *graph, void **instance,
                                   bool *built);
cuexec_status cx_host_instance_launch(struct device *, void *stream, struct device_graph *graph,
                                      void *instance);
void cx_host_instance_free(struct device *, void *instance);

#endif
