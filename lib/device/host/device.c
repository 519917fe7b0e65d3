/* Opening the host device, and its faults. */
#include "device/host/host.h"
#include "device/open.h"

#include <limits.h>
#include <stdlib.h>

static void host_close(struct device *device)
{
    struct host *host = host_of(device);
    if (host->legacy)
        cx_host_stream_free(device, host->legacy, false);
    pthread_mutex_lock(&host->lock);
    while (host->streams.first)
        pthread_cond_wait(&host->stream_ended, &host->lock);
    pthread_mutex_unlock(&host->lock);

    for (struct link *event; (event = fifo_pop(&host->events));)
        free(event);
    cx_host_memory_close(host);
    cx_error_clear(&host->fault);
    pthread_cond_destroy(&host->stream_ended);
    pthread_mutex_destroy(&host->lock);
    free(host);
}

static void host_abandon(struct device *device)
{
    struct host *host = host_of(device);
    pthread_mutex_lock(&host->lock);
    if (host->fault.status == CUEXEC_OK)
        host->fault = error_stock(CUEXEC_E_CLOSED);
    cx_host_unpark_streams(host);
    pthread_mutex_unlock(&host->lock);
}

static cuexec_status host_restore(struct device *device)
{
    (void)device;
    return CUEXEC_OK;
}

/* A fault cannot stop code that is running, so it shows only once none is. Memory is then as safe
 * to reuse as it is after a GPU's fault. */
static cuexec_status host_probe(struct device *device)
{
    struct host *host = host_of(device);
    pthread_mutex_lock(&host->lock);
    cuexec_status status = host->running ? CUEXEC_OK : cx_error_report(&host->fault);
    pthread_mutex_unlock(&host->lock);
    return status;
}

static cuexec_status host_map(struct device *device, void *pages, size_t size, uint64_t *address)
{
    (void)device;
    (void)size;
    *address = (uintptr_t)pages;
    return CUEXEC_OK;
}

static void host_unmap(struct device *device, void *pages)
{
    (void)device;
    (void)pages;
}

/* Host streams have no attributes. */
static bool host_stream_can_chain(struct device *device, void *stream)
{
    (void)device;
    (void)stream;
    return true;
}

static size_t host_reserve(struct device *device, size_t count)
{
    (void)device;
    return count;
}

static cuexec_status host_fence(struct device *device, void *stream, struct fence_word word,
                                uint64_t value, void *event)
{
    return event ? cx_host_event_record(device, stream, event)
                 : cx_host_fence(device, stream, word, value);
}

/* All work on a host stream is captured as it would have run. */
static cuexec_status host_capture_check(struct device *device, void *stream, bool strict)
{
    (void)device;
    (void)stream;
    (void)strict;
    return CUEXEC_OK;
}

static const struct device_ops host_ops = {
    .close = host_close,
    .abandon = host_abandon,
    .restore = host_restore,
    .probe = host_probe,
    .map = host_map,
    .unmap = host_unmap,
    .stream_new = cx_host_stream_new,
    .stream_wrap = cx_host_stream_wrap,
    .stream_free = cx_host_stream_free,
    .stream_check = cx_host_stream_check,
    .stream_can_chain = host_stream_can_chain,
    .stream_query = cx_host_stream_query,
    .stream_sync = cx_host_stream_query,
    .fence = host_fence,
    .kernel_load = cx_host_kernel_load,
    .update_load = cx_host_update_load,
    .launch = cx_host_launch,
    .reserve = host_reserve,
    .chain_new = cx_host_chain_new,
    .chain_patch = cx_host_chain_patch,
    .chain_launch = cx_host_chain_launch,
    .chain_free = cx_host_chain_free,
    .event_new = cx_host_event_new,
    .event_record = cx_host_event_record,
    .event_wait = cx_host_event_wait,
    .event_query = cx_host_event_query,
    .event_elapsed = cx_host_event_elapsed,
    .event_free = cx_host_event_free,
    .memory_alloc = cx_host_memory_alloc,
    .memory_free = cx_host_memory_free,
    .memory_trim = cx_host_memory_trim,
    .memory_query = cx_host_memory_query,
    .pinned_alloc = cx_host_pinned_alloc,
    .pinned_free = cx_host_pinned_free,
    .memory_discard = cx_host_memory_discard,
    .locate = cx_host_locate,
    .copy = cx_host_copy,
    .fill = cx_host_fill,
    .capture_begin = cx_host_capture_begin,
    .capture_check = host_capture_check,
    .capture_end = cx_host_capture_end,
    .graph_free = cx_host_graph_free,
    .instance_set = cx_host_instance_set,
    .instance_launch = cx_host_instance_launch,
    .instance_free = cx_host_instance_free,
};

cuexec_status cx_host_open(const void *scope_object, struct device **out)
{
    struct host *host = malloc(sizeof *host);
    if (!host)
        return cx_refuse_in("starting the host device", CUEXEC_E_NO_MEMORY);
    /* The limits are an H100's, so that a shape which is refused there is refused here. */
    *host = (struct host){
        .device = {.ops = &host_ops,
                   .id = CUEXEC_DEVICE_HOST,
                   .max_grid = {INT_MAX, 65535, 65535},
                   .max_block = {1024, 1024, 64},
                   .max_shared_bytes = (size_t)227 << 10},
        .scope_object = scope_object,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .stream_ended = PTHREAD_COND_INITIALIZER,
    };
    *out = &host->device;
    return CUEXEC_OK;
}
