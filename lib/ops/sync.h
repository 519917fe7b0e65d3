/* Futures that take a place in a stream. */
#ifndef CX_OPS_SYNC_H
#define CX_OPS_SYNC_H

#include "future/future.h"
#include "sched/stream.h"

/* A future that is ready when the device has passed its place. Its class uses the hooks below. */
struct sync {
    struct fence_future armed;
    cuexec_stream *stream; /* a reference, which keeps the word and the watcher */
    union {
        struct op op;
        struct fence_callback callback; /* once it has left the backlog */
    };
};

void cx_sync_awaited(cuexec_future *);
void cx_sync_imminent(cuexec_future *, uint64_t by);
bool cx_sync_needs(cuexec_future *);
void cx_sync_clear(cuexec_future *);

#define SYNC_HOOKS                                                                        \
    .submitted = PHASE_PENDING, .awaited = cx_sync_awaited, .imminent = cx_sync_imminent, \
    .needs = cx_sync_needs

/* The class of one that has nothing more to it. */
extern const struct future_class cx_sync_class;

/* Returns `size` bytes that start with a sync, or NULL. */
void *cx_sync_new(const struct future_class *, size_t size, cuexec_stream *, bool lazy);

/* Submits it to its stream. If that is refused, it finishes with the reason. */
cuexec_status cx_sync_submit(const char *call, struct sync *, const struct op_kind *);

/* On the owner, once it has left the backlog: has it report `outcome`, which it takes, when the
 * device has passed the stream's last fence. */
void cx_sync_arm(struct sync *, struct error outcome);
/* The same, having made sure that the last fence covers all that is on the stream's handle. */
void cx_sync_fence_and_arm(struct sync *, struct error outcome);
/* The `issue` of an operation that will do that when it completes. */
enum op_result cx_sync_issue(cuexec_stream *, struct op *);

static inline struct sync *sync_of_op(struct op *op)
{
    return CONTAINER_OF(op, struct sync, op);
}

#endif
