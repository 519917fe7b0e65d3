/* The inside of a stream, and what the layers above can ask of it.
 *
 * An operation travels through the runtime's queue into its stream's backlog, and from the head of
 * that to the device. Each part of a stream is written only where its comment says.
 */
#ifndef CX_SCHED_STREAM_H
#define CX_SCHED_STREAM_H

#include "base/tree.h"
#include "fence/timeline.h"
#include "future/future.h"
#include "sched/op.h"

#include <cuexec/memory.h>
#include <cuexec/stream.h>

#define STREAM_FLAGS (CUEXEC_STREAM_FAIL_WHEN_FULL | CUEXEC_STREAM_COALESCE)

/* submit.c, on any thread. */
struct intake {
    /* It grows with each cancellation, and each refusal that could not be queued because the stream
     * was full or memory had run out. Each operation is stamped with it, and the stream fails at
     * the first one with a newer stamp. */
    _Atomic uint64_t stamp;
    _Atomic uint64_t cancel_below; /* operations with a lower stamp are cancelled */
    struct async interrupt;
};

/* backlog.c: submitters count operations in, and the owner does the rest. */
struct backlog {
    struct bound bound;
    _Alignas(APART) atomic_size_t on_host; /* such operations that are submitted and not over */
    /* The operations that are queued are those in the bound, plus the first of these, less the
     * second. Submitters that wait for room take themselves off the first meanwhile. */
    _Atomic uint64_t unbounded_in;
    _Alignas(APART) _Atomic uint64_t unbounded_out;
    struct fifo ops;
    size_t appended, popped; /* operations so far */
    struct node node;        /* among the scheduler's backlogs, once the stream is open */
};

/* sticky.c, on the owner or on the thread that drops the last reference. */
struct sticky {
    struct error error;
    uint64_t stamp_seen;
};

enum stream_state {
    STREAM_IDLE,      /* its backlog is empty */
    STREAM_READY,     /* it waits for its turn */
    STREAM_RUNNING,   /* it is having its turn */
    STREAM_THROTTLED, /* it waits for room in the driver's queues */
    STREAM_STALLED,   /* it waits for somebody else's capture of its handle to end */
    STREAM_BLOCKED,   /* it waits for another stream's backlog */
    STREAM_HELD,      /* it waits for a fence or a wake-up */
};

/* scheduler.c, on the owner. Any thread may post the works, and fence/ links the callbacks. */
struct schedule {
    enum stream_state state;
    struct list *list; /* the scheduler's list for that state, or NULL */
    struct node node;
    cuexec_stream *forced_by; /* while it is being forced: the stream that waits for it */
    bool watching_room;
    bool begun; /* its first operation has returned OP_AGAIN */
    /* These are made in advance, so that finishing accepted work needs no memory. */
    struct fence_callback room_callback, hold_callback;
    struct work room_work, wake_work;
    struct timer retry;
};

/* gather.c and coalesce.c, on the owner. */
struct gathering {
    size_t offset;     /* nodes of this request so far */
    bool after_kernel; /* its last chain ended in the program's kernel, and may still run */
    size_t singles;    /* operations that go out singly, since their chain was refused */
    size_t launched;   /* operations that a shared graph has launched, and that are not complete */
    size_t alone;      /* requests that are not to be coalesced */
    size_t seen_appended; /* when it last lingered for more nodes */
    uint64_t linger_until;
    uint64_t last_attempt; /* see batch/chain.h */
};

enum sharing_state {
    SHARING_NOT_YET,
    SHARING_LISTED,  /* the owner has yet to learn that the handle is shared */
    SHARING_SETTLED, /* it has, or the stream is closed */
};

/* sharing.c, on any thread, under the lock of the scheduler's `newly_shared`. */
struct sharing {
    _Atomic(enum sharing_state) state;
    struct node node;
};

/* open.c. */
struct lifetime {
    struct work destroy_work;
    struct op close_op;
    struct tree_node in_sync_set; /* the owner's, while it is open and has one */
    bool draining;                /* the owner's: `close_op` has issued the last fence */
};

/* A stream that is the start of an upper layer's object. The program cannot destroy it. Any
 * function may be NULL, and runs on any thread. */
struct stream_class {
    /* Takes the operations that are submitted, in place of the owner. */
    cuexec_status (*collect)(const char *call, cuexec_stream *, struct op *);
    /* Takes note of a buffer that those use. */
    cuexec_status (*keep)(const char *call, cuexec_stream *, cuexec_buffer *);
    /* Work on other streams may have begun from this one, and may use its memory. Returns a future
     * for all of that, or NULL if there is none now. */
    cuexec_future *(*dependents)(cuexec_stream *);
    /* A constant above 0, which it shares with the streams that are synchronized together. */
    uint64_t (*sync_set)(const cuexec_stream *);
};

/* The start of what a kind of operation keeps for a stream. */
struct stream_attachment {
    /* On the owner: the stream has finished, and is about to close. */
    void (*close)(cuexec_stream *);
};

struct cuexec_stream {
    /* Constant once it is open. */
    cuexec_runtime *runtime; /* a reference */
    struct scheduler *scheduler;
    const struct stream_class *class; /* NULL for a plain stream */
    char name[48];
    bool coalesces;
    bool urgent; /* as its timeline says, whose cache lines the owner keeps writing */

    struct intake intake;
    /* The program's, the scheduler's, and one for each future, buffer or loan that points here. */
    _Alignas(APART) atomic_size_t refs;
    struct backlog backlog;
    struct sticky sticky;
    struct gathering gathering;
    struct schedule schedule;
    struct timeline timeline;
    struct sharing sharing;
    struct lifetime lifetime;
    size_t deferred;                      /* runtime/inbox.c: its work that waits there */
    struct stream_attachment *attachment; /* ops/cached.c, on the owner; NULL at first */
};

/* The scope of the program's code that holds a stream, which is the scope's object. */
extern const struct scope_kind cx_held_scope;

/* From any thread. */

/* Opens a stream from cx_object_new(), whose memory goes with its last reference: at once, if this
 * fails. */
cuexec_status cx_stream_open(const char *call, cuexec_stream *, const struct stream_class *,
                             cuexec_runtime *, const cuexec_stream_options *);
/* Closes it behind its work, and releases the caller's reference. */
void cx_stream_destroy(cuexec_stream *);
cuexec_stream *cx_stream_retain(cuexec_stream *);
void cx_stream_release(cuexec_stream *);

/* For a new future of the stream's: says how threads wait for it. */
static inline void stream_set_waiting(const cuexec_stream *stream, cuexec_future *future)
{
    future->waiting = stream->runtime->waiting;
    future->urgent = stream->urgent;
}

/* Refuses NULL and an inherited stream. */
cuexec_status cx_stream_check(const char *call, const cuexec_stream *);
/* Refuses a `what`, such as "buffer", whose runtime is not the stream's. */
cuexec_status cx_stream_check_runtime(const char *call, const cuexec_stream *,
                                      const cuexec_runtime *, const char *what);
/* Checks a call that takes a function, right after cx_closure_new() has given `closure`. */
cuexec_status cx_stream_check_call(const char *call, cuexec_stream *, const void *closure,
                                   bool has_fn);

/* Queues an operation. If that is refused, the stream fails and the operation is the caller's. */
cuexec_status cx_stream_submit(const char *call, cuexec_stream *, const struct op_kind *,
                               struct op *);
/* Has the stream fail at this place in its order, with the thread's last error. Returns its status.
 */
cuexec_status cx_stream_refuse(cuexec_stream *);

static inline cuexec_status stream_out_of_memory(const char *call, cuexec_stream *stream)
{
    (void)cx_refuse_in(call, CUEXEC_E_NO_MEMORY);
    return cx_stream_refuse(stream);
}

static inline bool op_is_cancelled(const struct op *op)
{
    return op->stamp < atomic_load(&op->stream->intake.cancel_below);
}

/* Whether a helper may be using the program's memory for the stream, or may come to. */
static inline bool stream_uses_host(const cuexec_stream *stream)
{
    return atomic_load(&stream->backlog.on_host) != 0;
}

static inline uint64_t stream_sync_set(const cuexec_stream *stream)
{
    return stream->class && stream->class->sync_set ? stream->class->sync_set(stream) : 0;
}

/* Ends an operation's WAIT_WAKE, or its WAIT_FENCE once the fence has passed. The operation and the
 * stream may be gone when this returns. */
void cx_stream_wake(cuexec_stream *);

/* On the owner thread. */

/* The open stream behind `stream`, or the first for NULL; NULL behind the last. */
cuexec_stream *cx_stream_next(const cuexec_runtime *, const cuexec_stream *stream);

/* The same among those of one sync set, or with 0 among all. */
cuexec_stream *cx_stream_next_in(const cuexec_runtime *, uint64_t sync_set, cuexec_stream *stream);

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare. */
#define EACH_STREAM(name, runtime) \
    for (cuexec_stream *name = NULL; ((name) = cx_stream_next(runtime, name));)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The cache of its runtime's graphs. */
struct graph_cache *cx_stream_cache(const cuexec_stream *);

/* Adds an operation to the end of its stream's backlog. */
void cx_stream_append(struct op *);
/* The same for one that is not bounded, and has left the backlog before. */
void cx_stream_append_again(struct op *);
/* Ends an operation's WAIT_STREAM. */
void cx_stream_unblock(cuexec_stream *);
/* Whether the running stream may put more into the driver's queues. */
bool cx_stream_has_room(cuexec_stream *);
/* Whether it had better wait on the host than on the device for what may take long. Its `interrupt`
 * must then have it try again. */
bool cx_stream_should_wait_on_host(cuexec_stream *);
/* Whether the device is known to have finished the work of all streams. */
bool cx_streams_are_idle(cuexec_runtime *);
/* A kernel has been loaded. */
void cx_streams_prepare(cuexec_runtime *);
/* Before a driver call that may wait for running kernels, so that syncs still complete. */
void cx_streams_expect_delay(cuexec_runtime *);
/* The code of a kernel has changed, or is about to be freed. */
void cx_streams_forget_kernel(cuexec_runtime *, const struct device_kernel *);
/* Issues `ops` on a stream that has no other work, while the device captures it, and empties the
 * list. The refusals up to `stamp` count too. The stream fails if there is no graph. */
void cx_stream_capture(cuexec_stream *, struct fifo *ops, uint64_t stamp,
                       struct device_graph **graph);

/* The runtime's fault, else the stream's sticky error, else NULL. */
const struct error *cx_stream_error(cuexec_stream *);
/* A copy of that, or no error. */
struct error cx_stream_outcome(cuexec_stream *);
/* The error that an unstamped operation would find, if it were in order with the refusals. */
struct error cx_stream_unseen_refusal(const cuexec_stream *, uint64_t stamp);
/* Whether work may go to the device. If not, cx_stream_error() says why. */
bool cx_stream_can_issue(cuexec_stream *);

/* Takes the error, which becomes the sticky one unless the stream has one already. */
void cx_stream_fail(cuexec_stream *, struct error);
void cx_stream_clear_error(cuexec_stream *);
/* Errors to fail it with. The first is the thread's last one, after a device call has failed, and
 * looks for a fault. The second is for a loss that the program knows of, and is never logged. */
struct error cx_stream_device_error(cuexec_stream *);
struct error cx_stream_loss(const cuexec_stream *, cuexec_status, const char *cause);

#endif
