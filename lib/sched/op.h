/* An operation of a stream, and the protocol between it and the scheduler.
 *
 * The scheduler asks the operation at the head of a backlog to issue, and the operation returns
 * what happened. It is asked again until it is done. Then the scheduler takes it out of the backlog
 * and has it complete. An operation never changes the state of its stream.
 */
#ifndef CX_SCHED_OP_H
#define CX_SCHED_OP_H

#include "runtime/runtime.h"

#define STAMP_MASK (UINT64_MAX >> 8)

struct op {
    struct work work; /* its link serves in the backlog too */
    cuexec_stream *stream;
    const struct op_kind *kind;
    /* These share a word, so that a sync fits the smallest block. */
    uint64_t stamp : 56;    /* the stream's, when this was submitted */
    uint64_t submitter : 8; /* on an urgent stream, its cx_submitter() */
};

enum op_result {
    OP_DONE,
    OP_AGAIN,       /* it has taken a step, and has another to take */
    OP_WAIT_ROOM,   /* cx_stream_has_room() has said no */
    OP_WAIT_HANDLE, /* cx_timeline_require_fence() has said no */
    OP_WAIT_STREAM, /* for another stream's backlog, until cx_stream_unblock() */
    OP_WAIT_FENCE,  /* until the device has passed the stream's last fence */
    OP_WAIT_WAKE,   /* until cx_stream_wake(), which must come exactly once */
};

/* All but `complete` may be NULL. They run on the owner thread, unless a comment says otherwise. */
struct op_kind {
    /* The owner has taken it from the queue, and is about to append it to the backlog. A stream
     * that collects it calls this instead, on the submitting thread. */
    void (*arrived)(struct op *);
    /* After WAIT_FENCE and WAIT_WAKE it is called only when that wait is over. After another wait
     * it may be called sooner. */
    enum op_result (*issue)(cuexec_stream *, struct op *);
    /* It has left the backlog, and the scheduler will not touch it again. It may free itself, or do
     * work that cannot wait: a sync issues its fence and arms its future here. */
    void (*complete)(cuexec_stream *, struct op *);

    /* On the watcher, at the end of WAIT_FENCE, with the fault if that ended it. It must not block,
     * and must see to it that cx_stream_wake() is called. */
    void (*passed)(struct op *, const struct error *fault);
    /* During WAIT_FENCE or WAIT_WAKE, the stream may have been cancelled or the runtime may have
     * failed. Returns whether it has called off the wake-up, and should be issued again now. */
    bool (*interrupt)(cuexec_stream *, struct op *);
    /* During WAIT_STREAM: the stream that it waits for. */
    cuexec_stream *(*blocker)(struct op *);

    /* Describes it as a node of a chain, or returns NULL. A chain's launch replaces `issue`. It may
     * be asked several times, and then be issued after all. A chain starts only with one that
     * `enqueues`. */
    const struct device_launch *(*node)(struct op *);
    /* These two let a run of such operations go out as one captured graph. Runs with the same keys
     * are expected to differ only in their arguments. The second replaces `issue` and `complete`,
     * and returns a future to finish once the graph is launched, or NULL if the stream has failed.
     */
    uintptr_t (*capture_key)(const struct op *);
    cuexec_future *(*run_captured)(cuexec_stream *, struct op *);
    /* On any thread: frees one that will never be issued. Only those that have this can be captured
     * by cx_stream_capture(), so they must never wait for anything but room. */
    void (*discard)(struct op *);

    /* It is new work for the device: the scheduler waits for room before `issue`, and skips that
     * once the stream has failed, until it has returned OP_AGAIN. */
    bool enqueues;
    /* It needs a fence behind the earlier work, which a chain before it may therefore end in. If it
     * is a node itself, that fence follows it. */
    bool fences;
    /* It counts against the stream's bound, and is refused after a fault. */
    bool bounded;
    /* It may wait for a helper that uses the program's memory, even after a fault. */
    bool on_host;
    /* It needs nothing that was submitted to other streams, so it may arrive before that. */
    bool may_pass;
    /* The owner put it into the backlog, so its stamp is not in order with the others. */
    bool unstamped;
    /* Why a graph ends before it, for the statistics. END_SYNC also ends the stream's request, and
     * END_CLOSURE counts it against the turn's time. */
    enum graph_end ends_graph;
};

static inline struct op *op_of(const struct link *link)
{
    return CONTAINER_OF(link, struct op, work.item.link);
}

#endif
