/* The driver would block the owner on pageable memory, so it never sees any:
 *
 *   memory that it can reach   goes to it directly;
 *   a short upload             is copied into a pinned block, and goes to it from there;
 *   a short download           comes into a pinned block, and the watcher copies it out;
 *   all else                   is staged by helpers.
 *
 * The last two hold the stream, so that its later work finds the bytes in place. Staging begins
 * only when the device has reached the copy, so a stream that is stuck keeps no slots from the
 * others.
 *
 * There is one exception. The first pinned block takes 20 ms, which a short program never earns
 * back. So the first few plain copies go to the driver if no stream has work to wait for.
 */
#include "memory/transfer.h"

#include "fence/progress.h"
#include "memory/pinned.h"
#include "memory/staging.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

/* Each holds the owner for up to 0.15 ms. */
#define UNPINNED_COPIES 64
#define UNPINNED_BYTES ((size_t)1 << 20)

enum step {
    STEP_FIRST,
    STEP_SENT,     /* the device has all that it will get, and a fence ends the copy */
    STEP_FETCHING, /* a short download is with the device, and needs a fence */
    STEP_FETCHED,  /* the watcher has it, or has had it */
    STEP_DRAINING, /* the stream's earlier work needs a fence */
    STEP_DRAINED,  /* it needs slots */
    STEP_STAGING,
    STEP_STAGED,
};

struct transfer {
    struct sync sync;
    struct route route;
    struct memory_waiter waiter;
    union {
        struct allocation *block; /* may be NULL */
        struct staging *staging;
    };
    enum step step;
    enum transfer_mode mode; /* the source of a snapshot follows this struct */
    bool located;
    struct memory *memory;
    struct copy_node node;
};

static struct transfer *transfer_of(struct op *op)
{
    return CONTAINER_OF(op, struct transfer, sync.op);
}

/* All of it is still in the submitter's cache. */
void cx_transfer_arrived(struct op *op)
{
    for (size_t offset = sizeof(struct sync); offset < sizeof(struct transfer);
         offset += CACHE_LINE)
        __builtin_prefetch((char *)transfer_of(op) + offset, 1);
}

/* On the watcher. */
static void unpack(struct transfer *transfer, const struct error *fault)
{
    const struct route *route = &transfer->route;
    if (!fault)
        copy_rows(&(struct device_copy){route->dst.host, atomic_load(&transfer->block->address),
                                        route->dst.pitch, route->width, route->width,
                                        route->height});
    cx_pinned_give(transfer->block);
    cx_future_retain_weak(&transfer->sync.armed.future);
    cx_future_finish(&transfer->sync.armed.future, fault ? cx_error_copy(fault) : NO_ERROR);
}

void cx_transfer_passed(struct op *op, const struct error *fault)
{
    if (transfer_of(op)->step == STEP_FETCHED)
        unpack(transfer_of(op), fault);
    cx_stream_wake(op->stream);
}

static enum step begin_short(cuexec_stream *stream, struct transfer *transfer,
                             const struct device_copy *copy)
{
    transfer->block = cx_pinned_new(transfer->memory, copy->width * copy->height);
    if (!transfer->block) {
        cx_stream_fail(stream, cx_stream_device_error(stream));
        return STEP_SENT;
    }
    bool up = end_is_on_device(&transfer->route.dst);
    struct device_copy in;
    struct device_copy out;
    copy_via(copy, atomic_load(&transfer->block->address), &in, &out);
    if (up)
        copy_rows(&in);
    /* After a refusal too, the device may have some rows and use the block. */
    bool issued = cx_copy_issue(stream, up ? &out : &in, 0);
    return issued && !up ? STEP_FETCHING : STEP_SENT;
}

static size_t extent_of(const struct route *route, const struct route_end *end)
{
    return (route->height - 1) * end->pitch + route->width;
}

static cuexec_status locate_end(cuexec_runtime *runtime, struct transfer *transfer,
                                struct route_end *end)
{
    if (end->allocation)
        return CUEXEC_OK;
    struct location *location = &end->location;
    cuexec_status status =
        DEVICE(runtime, locate, end->host, extent_of(&transfer->route, end), location);
    if (status != CUEXEC_OK || transfer->mode == TRANSFER_PLAIN)
        return status;
    if (location->residence == RESIDENCE_MANAGED)
        location->residence = RESIDENCE_REACHABLE;
    if (location->residence == RESIDENCE_DEVICE)
        return cx_refuse(CUEXEC_E_INVALID, "the host side of a copy is device memory");
    return CUEXEC_OK;
}

/* Finds out what the program's memory is. */
static cuexec_status locate(cuexec_runtime *runtime, struct transfer *transfer)
{
    struct route *route = &transfer->route;
    if (transfer->located || transfer->mode == TRANSFER_SNAPSHOT)
        return CUEXEC_OK;
    cuexec_status status = locate_end(runtime, transfer, &route->dst);
    if (status == CUEXEC_OK && !route->fills)
        status = locate_end(runtime, transfer, &route->src);
    transfer->located = status == CUEXEC_OK;
    return status;
}

const struct device_launch *cx_transfer_as_node(struct op *op)
{
    struct transfer *transfer = transfer_of(op);
    cuexec_runtime *runtime = op->stream->runtime;
    /* Its fence could not wait for somebody else's capture to end. */
    bool may_stall = transfer->mode != TRANSFER_PLAIN && op->stream->timeline.shared;
    if (may_stall || locate(runtime, transfer) != CUEXEC_OK)
        return NULL;
    return cx_route_as_node(op->stream, &transfer->route, &transfer->node);
}

static bool is_pageable(const struct route_end *end)
{
    return !end->allocation && end->host && end->location.residence == RESIDENCE_PAGEABLE;
}

/* The driver takes any address that it does not know for pageable, even one that it has freed. */
static cuexec_status check_mapped(const struct route *route, const struct route_end *end)
{
    if (!is_pageable(end))
        return CUEXEC_OK;
    unsigned char bytes[2];
    struct iovec into = {bytes, sizeof bytes};
    struct iovec ends[] = {{end->host, 1}, {end->host + extent_of(route, end) - 1, 1}};
    ssize_t read = process_vm_readv(getpid(), &into, 1, ends, COUNT_OF(ends), 0);
    if (read == sizeof bytes || (read < 0 && errno != EFAULT))
        return CUEXEC_OK;
    return cx_refuse(CUEXEC_E_INVALID, "the %zu bytes at %p are no memory of the host or a device",
                     extent_of(route, end), (void *)end->host);
}

static bool goes_directly(const struct route *route)
{
    return (route_uses_device(route) || route->fills) && !is_pageable(&route->dst) &&
           !is_pageable(&route->src);
}

static cuexec_status check(cuexec_stream *stream, struct transfer *transfer)
{
    const struct route *route = &transfer->route;
    cuexec_status status = locate(stream->runtime, transfer);
    if (status != CUEXEC_OK || transfer->mode != TRANSFER_PLAIN)
        return status;
    if (stream->timeline.capturing && !goes_directly(route))
        return cx_refuse(CUEXEC_E_UNSUPPORTED,
                         "a copy that the host takes part in cannot be captured");
    status = check_mapped(route, &route->dst);
    return status == CUEXEC_OK ? check_mapped(route, &route->src) : status;
}

static bool may_go_unpinned(const struct transfer *transfer)
{
    const struct memory *memory = transfer->memory;
    const struct route *route = &transfer->route;
    return transfer->mode == TRANSFER_PLAIN && route_uses_device(route) &&
           route->width <= UNPINNED_BYTES && !route->dst.location.partly_pinned &&
           !route->src.location.partly_pinned && !transfer->sync.stream->timeline.shared &&
           memory->unpinned_copies < UNPINNED_COPIES &&
           !memory->module.runtime->counters.pinned_bytes;
}

static bool goes_unpinned(cuexec_stream *stream, struct transfer *transfer)
{
    bool goes = may_go_unpinned(transfer) && cx_timelines_are_idle(stream->timeline.all);
    transfer->memory->unpinned_copies += goes;
    return goes;
}

/* Returns the next step. */
static enum step begin(cuexec_stream *stream, struct transfer *transfer)
{
    const struct route *route = &transfer->route;
    struct device_copy copy;
    if (!cx_stream_can_issue(stream) || !cx_route_resolve(stream, route, &copy))
        return STEP_SENT;
    if (check(stream, transfer) != CUEXEC_OK) {
        cx_stream_fail(stream, cx_stream_device_error(stream));
        return STEP_SENT;
    }
    bool up = end_is_on_device(&route->dst);
    if (goes_directly(route) || (up && goes_unpinned(stream, transfer))) {
        cx_copy_issue(stream, &copy, route->value);
        return STEP_SENT;
    }
    bool is_short = route_uses_device(route) && copy.width * copy.height <= SHORT_COPY_BYTES;
    /* A short download holds its stream either way, and a short upload never does. */
    return is_short && (up || !may_go_unpinned(transfer)) ? begin_short(stream, transfer, &copy)
                                                          : STEP_DRAINING;
}

/* Whether its future or its block waits for the device. */
static bool needs_fence(const struct transfer *transfer)
{
    return transfer->mode != TRANSFER_PLAIN || transfer->block;
}

static enum op_result wait_for_device(cuexec_stream *stream, struct transfer *transfer,
                                      enum coverage coverage, enum step next)
{
    if (!cx_timeline_require_fence(&stream->timeline, coverage))
        return OP_WAIT_HANDLE;
    transfer->step = next;
    return OP_WAIT_FENCE;
}

static enum op_result begin_staging(cuexec_stream *stream, struct transfer *transfer)
{
    struct memory *memory = transfer->memory;
    struct device_copy copy;
    if (goes_unpinned(stream, transfer)) {
        if (cx_stream_can_issue(stream) && cx_route_resolve(stream, &transfer->route, &copy))
            cx_copy_issue(stream, &copy, 0);
        /* A later upload may read those bytes on the host. */
        return wait_for_device(stream, transfer, OWN_WORK, STEP_STAGED);
    }
    cuexec_status status = CUEXEC_E_CANCELLED;
    if (!cx_stream_error(stream))
        status = cx_staging_start(memory, &transfer->sync.op, &transfer->route, &transfer->staging);
    if (status == CUEXEC_PENDING) {
        cx_memory_wait(&memory->awaiting_slots, &transfer->waiter);
        return OP_WAIT_WAKE;
    }
    transfer->step = status == CUEXEC_OK ? STEP_STAGING : STEP_STAGED;
    return status == CUEXEC_OK ? OP_WAIT_WAKE : OP_DONE;
}

static void slots_returned(struct memory_waiter *waiter)
{
    cx_stream_wake(CONTAINER_OF(waiter, struct transfer, waiter)->sync.stream);
}

enum op_result cx_transfer_issue(cuexec_stream *stream, struct op *op)
{
    struct transfer *transfer = transfer_of(op);
    switch (transfer->step) {
    case STEP_FIRST:
        if (!cx_stream_has_room(stream))
            return OP_WAIT_ROOM;
        transfer->step = begin(stream, transfer);
        return OP_AGAIN;
    case STEP_SENT:
        return !needs_fence(transfer) || cx_timeline_require_fence(&stream->timeline, ALL_WORK)
                   ? OP_DONE
                   : OP_WAIT_HANDLE;
    case STEP_FETCHING:
        return wait_for_device(stream, transfer, OWN_WORK, STEP_FETCHED);
    case STEP_DRAINING:
        if (!cx_timeline_is_idle(&stream->timeline))
            return wait_for_device(stream, transfer, ALL_WORK, STEP_DRAINED);
        transfer->step = STEP_DRAINED;
        return OP_AGAIN;
    case STEP_DRAINED:
        return begin_staging(stream, transfer);
    case STEP_STAGING:
        cx_staging_end(transfer->staging);
        transfer->step = STEP_STAGED;
        return OP_DONE;
    default:
        return OP_DONE;
    }
}

void cx_transfer_complete(cuexec_stream *stream, struct op *op)
{
    struct transfer *transfer = transfer_of(op);
    cuexec_future *future = &transfer->sync.armed.future;
    if (transfer->step == STEP_FETCHED) {
        cx_future_release_weak(future);
    } else if (transfer->mode == TRANSFER_PLAIN) {
        if (transfer->step == STEP_SENT && transfer->block)
            cx_pinned_give_later(transfer->block, stream);
        cx_future_finish(future, NO_ERROR);
    } else if (transfer->step == STEP_STAGED) {
        cx_future_finish(future, cx_stream_outcome(stream));
    } else if (transfer->step == STEP_FIRST) {
        /* It was a node of a chain. */
        cx_sync_fence_and_arm(&transfer->sync, cx_stream_outcome(stream));
    } else {
        if (transfer->block)
            cx_pinned_give_later(transfer->block, stream);
        cx_sync_arm(&transfer->sync, cx_stream_outcome(stream));
    }
}

struct sync *cx_transfer_new(cuexec_stream *stream, const struct route *route,
                             enum transfer_mode mode)
{
    static const struct future_class class = {"a copy", SYNC_HOOKS, .clear = cx_sync_clear};
    bool snapshot = mode == TRANSFER_SNAPSHOT;
    size_t extra = snapshot ? route->width * route->height : 0;
    struct memory *memory = cx_memory_of("a copy", stream->runtime);
    struct transfer *transfer =
        memory ? cx_sync_new(&class, sizeof *transfer + extra, stream, false) : NULL;
    if (!transfer)
        return NULL;
    transfer->route = *route;
    transfer->waiter.retry = slots_returned;
    transfer->block = NULL;
    transfer->step = STEP_FIRST;
    transfer->mode = mode;
    transfer->located = false;
    transfer->memory = memory;
    if (snapshot) {
        struct route_end *src = &transfer->route.src;
        *src = (struct route_end){.host = (unsigned char *)(transfer + 1), .pitch = route->width};
        copy_rows(&(struct device_copy){src->host, route->src.host, src->pitch, route->src.pitch,
                                        route->width, route->height});
    }
    return &transfer->sync;
}
