/* The host device's streams. */
#include "base/block.h"
#include "base/process.h"
#include "base/scope.h"
#include "device/host/host.h"

#include <cuexec/stream.h>
#include <stdlib.h>

#define MAGIC UINT64_C(0x6375657865634853)
/* CUDA's special handles, such as cudaStreamLegacy, are small numbers. */
#define FIRST_ADDRESS 4096

struct host_stream {
    uint64_t magic;
    struct host *host;
    uint16_t generation;
    struct node node;
    struct tree_node by_address;
    struct list *parked_in; /* or NULL */
    struct node among_parked;
    struct job job;
    struct fifo commands;
    struct fifo *graph; /* where new commands go during a capture */
    size_t handles;     /* the stream that made it, and those that wrap it */
    bool busy;          /* its job is queued, running or parked */
};

void *cx_host_command_new(size_t size, cuexec_status (*run)(struct command *))
{
    struct command *command = cx_block_new(size);
    /* The padding counts when captures are compared. */
    if (command)
        *(struct command *)memset(command, 0, size) = (struct command){.size = size, .run = run};
    else
        (void)cx_refuse_in("the host device", CUEXEC_E_NO_MEMORY);
    return command;
}

void cx_host_command_free(struct command *command)
{
    cx_block_free(command, command->size);
}

static void free_if_unused(struct host_stream *stream)
{
    if (stream->handles || stream->busy)
        return;
    list_remove(&stream->host->streams, &stream->node);
    cx_tree_remove(&stream->host->streams_by_address, &stream->by_address, NULL);
    pthread_cond_signal(&stream->host->stream_ended);
    free(stream);
}

static struct list *waits_in(const struct host_stream *stream)
{
    const struct command *next = CONTAINER_OF(stream->commands.first, struct command, link);
    return next->waits_in && stream->host->fault.status == CUEXEC_OK ? next->waits_in(next) : NULL;
}

static void unpark_if_due(struct host_stream *stream)
{
    if (!stream->parked_in || waits_in(stream))
        return;
    list_remove(stream->parked_in, &stream->among_parked);
    stream->parked_in = NULL;
    cx_helper_queue_leaf(&stream->job);
}

void cx_host_unpark(struct list *parked)
{
    for (struct node *node = parked->first; node;) {
        struct host_stream *stream = CONTAINER_OF(node, struct host_stream, among_parked);
        node = node->next;
        unpark_if_due(stream);
    }
}

void cx_host_unpark_streams(struct host *host)
{
    for (struct node *node = host->streams.first; node; node = node->next)
        unpark_if_due(CONTAINER_OF(node, struct host_stream, node));
}

/* With the lock held, which it lets go of meanwhile. */
static void run_command(struct host *host, struct command *command)
{
    struct scope scope;
    host->running++;
    pthread_mutex_unlock(&host->lock);
    scope_enter(&scope, NULL, host->scope_object);
    cuexec_status status = command->run(command);
    scope_leave(&scope);
    pthread_mutex_lock(&host->lock);
    host->running--;
    if (status != CUEXEC_OK && host->fault.status == CUEXEC_OK) {
        host->fault = cx_error_last();
        cx_error_mark_read(&host->fault);
        cx_host_unpark_streams(host);
    }
}

static void run_stream(struct job *job)
{
    struct host_stream *stream = CONTAINER_OF(job, struct host_stream, job);
    struct host *host = stream->host;

    pthread_mutex_lock(&host->lock);
    while (stream->commands.first) {
        struct command *command = CONTAINER_OF(stream->commands.first, struct command, link);
        stream->parked_in = waits_in(stream);
        if (stream->parked_in) {
            list_append(stream->parked_in, &stream->among_parked);
            pthread_mutex_unlock(&host->lock);
            return;
        }
        fifo_pop(&stream->commands);
        if (host->fault.status == CUEXEC_OK)
            run_command(host, command);
        cx_host_command_free(command);
    }
    stream->busy = false;
    free_if_unused(stream);
    pthread_mutex_unlock(&host->lock);
}

void cx_host_submit(void *native, struct fifo commands)
{
    struct host_stream *stream = native;
    pthread_mutex_lock(&stream->host->lock);
    for (struct link *link; (link = fifo_pop(&commands));)
        fifo_push(stream->graph ? stream->graph : &stream->commands, link);
    bool starts = !stream->busy && !stream->graph;
    stream->busy |= starts;
    pthread_mutex_unlock(&stream->host->lock);
    if (starts)
        cx_helper_queue_leaf(&stream->job);
}

struct fifo *cx_host_divert(void *native, struct fifo *graph)
{
    struct host_stream *stream = native;
    pthread_mutex_lock(&stream->host->lock);
    struct fifo *last = stream->graph;
    stream->graph = graph;
    pthread_mutex_unlock(&stream->host->lock);
    return last;
}

/* Only the library can capture a host stream, so there is never a capture to end. */
cuexec_status cx_host_stream_check(struct device *device, void *native, bool end)
{
    (void)end;
    const struct host_stream *stream = native;
    pthread_mutex_lock(&host_of(device)->lock);
    bool capturing = stream->graph != NULL;
    pthread_mutex_unlock(&host_of(device)->lock);
    return capturing ? CUEXEC_PENDING : CUEXEC_OK;
}

void cx_host_submit_one(void *stream, struct command *command)
{
    struct fifo commands = {0};
    fifo_push(&commands, &command->link);
    cx_host_submit(stream, commands);
}

cuexec_status cx_host_stream_new(struct device *device, int priority, void **out)
{
    (void)priority;
    struct host *host = host_of(device);
    struct host_stream *stream = malloc(sizeof *stream);
    if (!stream)
        return cx_refuse_in("the host device", CUEXEC_E_NO_MEMORY);
    *stream = (struct host_stream){
        .magic = MAGIC,
        .host = host,
        .generation = cx_generation,
        .job.run = run_stream,
        .handles = 1,
    };
    pthread_mutex_lock(&host->lock);
    list_append(&host->streams, &stream->node);
    cx_tree_insert(&host->streams_by_address, &stream->by_address, (uintptr_t)stream, NULL);
    pthread_mutex_unlock(&host->lock);
    *out = stream;
    return CUEXEC_OK;
}

cuexec_status cx_host_stream_wrap(struct device *device, void *foreign, void **out)
{
    struct host *host = host_of(device);
    if (!foreign && !host->legacy) {
        if (cx_host_stream_new(device, 0, &foreign) != CUEXEC_OK)
            return CUEXEC_E_NO_MEMORY;
        host->legacy = foreign;
    }
    *out = foreign ? foreign : host->legacy;

    pthread_mutex_lock(&host->lock);
    struct tree_node *found = cx_tree_find(&host->streams_by_address, (uintptr_t)*out);
    if (found)
        CONTAINER_OF(found, struct host_stream, by_address)->handles++;
    pthread_mutex_unlock(&host->lock);
    if (!found)
        return cx_refuse(
            CUEXEC_E_INVALID,
            "the handle is not a stream of this host device; nor is cudaStreamPerThread");
    return CUEXEC_OK;
}

bool cx_host_stream_query(struct device *device, void *native)
{
    const struct host_stream *stream = native;
    pthread_mutex_lock(&host_of(device)->lock);
    bool finished = !stream || !stream->busy;
    pthread_mutex_unlock(&host_of(device)->lock);
    return finished;
}

void cx_host_stream_free(struct device *device, void *native, bool wrapped)
{
    (void)wrapped;
    struct host_stream *stream = native;
    pthread_mutex_lock(&host_of(device)->lock);
    stream->handles--;
    free_if_unused(stream);
    pthread_mutex_unlock(&host_of(device)->lock);
}

struct fence_command {
    struct command command;
    _Atomic uint64_t *word;
    uint64_t value;
};

static cuexec_status write_fence(struct command *command)
{
    struct fence_command *fence = CONTAINER_OF(command, struct fence_command, command);
    atomic_store_explicit(fence->word, fence->value, memory_order_release);
    return CUEXEC_OK;
}

cuexec_status cx_host_fence(struct device *device, void *stream, struct fence_word word,
                            uint64_t value)
{
    (void)device;
    struct fence_command *fence = cx_host_command_new(sizeof *fence, write_fence);
    if (!fence)
        return CUEXEC_E_NO_MEMORY;
    fence->word = word.host;
    fence->value = value;
    cx_host_submit_one(stream, &fence->command);
    return CUEXEC_OK;
}

struct work_command {
    struct command command;
    cuexec_host_work_fn fn;
    void *arg;
};

static cuexec_status run_work(struct command *command)
{
    struct work_command *work = CONTAINER_OF(command, struct work_command, command);
    cuexec_status status = work->fn(work->arg);
    if (status == CUEXEC_OK)
        return CUEXEC_OK;
    return host_fault("work on the host device", "from cuexec_host_enqueue", status);
}

cuexec_status cuexec_host_enqueue(void *native_stream, cuexec_host_work_fn fn, void *arg)
{
    const struct host_stream *stream = native_stream;
    if (!stream || !fn)
        return cx_refuse_null(__func__, fn ? "native_stream" : "fn");
    if ((uintptr_t)stream < FIRST_ADDRESS || stream->magic != MAGIC)
        return cx_refuse(CUEXEC_E_INVALID, "%s: the handle is not of a host device", __func__);
    if (stream->generation != cx_generation)
        return cx_refuse_in(__func__, CUEXEC_E_FORKED);
    struct work_command *work = cx_host_command_new(sizeof *work, run_work);
    if (!work)
        return CUEXEC_E_NO_MEMORY;
    work->fn = fn;
    work->arg = arg;
    cx_host_submit_one(native_stream, &work->command);
    return CUEXEC_OK;
}
