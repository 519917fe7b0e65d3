/* What a runtime has for all of its streams together, and what this folder's files ask of each
 * other. All of it is for the owner thread, unless a comment says otherwise. */
#ifndef CX_SCHED_SCHEDULER_H
#define CX_SCHED_SCHEDULER_H

#include "batch/chain.h"
#include "fence/group.h"
#include "runtime/module.h"
#include "sched/run_list.h"
#include "sched/stream.h"

/* scheduler.c writes this. */
struct turns {
    struct run_list ready;
    struct list waiting; /* throttled and blocked streams whose handle is shared */
    struct list stalled; /* streams that a plain closure has try again first */
    bool must_force;     /* forcing the waiting ones may get further than last time */
    bool warned;         /* the log has been told that forcing may block the owner */

    cuexec_stream *running;
    bool forcing;              /* the running stream is not throttled */
    bool polling;              /* the owner will look at the runtime's queue again soon */
    bool overtime;             /* the last turn has used up its time */
    const cuexec_stream *last; /* that had a turn; only to compare */
    unsigned crowd;            /* above 0 while several streams take turns */
};

/* sharing.c, on any thread. */
struct newly_shared {
    atomic_bool any;
    pthread_mutex_t lock;
    struct list streams;
};

struct scheduler {
    struct module module;
    uint64_t streams_made;
    struct tree sync_sets; /* open.c: the open streams that have one */
    struct turns turns;
    struct newly_shared newly_shared;
    struct timelines timelines;
    struct graph_cache cache;
    struct chains chains;
    pthread_mutex_t backlogs_lock;
    struct list backlogs; /* backlog.c, on any thread */
};

/* Urgent work waits for the turn that is under way. So while a more urgent stream exists, a chain
 * has at most this many nodes, and a turn about as many. Many streams' chains then also fit the
 * cache, which spares the owner long builds. */
#define OUTRANKED_CHAIN 16

static inline bool stream_is_outranked(const cuexec_stream *stream)
{
    return stream->scheduler->timelines.outranking[stream->timeline.urgency];
}

/* scheduler.c */

/* The runtime's scheduler_ops. */
bool cx_scheduler_run(struct scheduler *);
void cx_scheduler_flush(struct scheduler *, enum flush);
bool cx_scheduler_has_urgent(const struct scheduler *);
bool cx_scheduler_has_ordinary_work(const struct scheduler *);
/* The stream whose wait that work ends, or NULL for any other work. */
cuexec_stream *cx_stream_woken_by(struct work *);
/* The scheduler keeps the stream, and the owner's loop, until the stream is closed and idle. */
void cx_scheduler_adopt(cuexec_stream *);
/* Issues the stream's backlog, and what that waits for in others, whatever the budget says. */
void cx_stream_force(cuexec_stream *);
/* Has a waiting stream notice a cancellation or a fault. */
void cx_stream_interrupt(cuexec_stream *);

/* submit.c */

/* One more of the runtime's scheduler_ops. */
struct stream_work cx_stream_identify(struct work *);

/* gather.c */

/* Whether the stream should let others go first, since more nodes are about to come. */
bool cx_gather_lingers(cuexec_stream *);
/* Issues and completes some operations from the head of the backlog as one graph, or returns false.
 * The stream can issue, and has room. */
bool cx_gather_issue(cuexec_stream *);
void cx_gather_end_request(cuexec_stream *);
/* Completes what cx_coalesce() has launched for the stream, if anything. */
void cx_gather_complete_shared(cuexec_stream *);

/* coalesce.c */

/* Launches the request of a ready stream in one graph with those of some behind it in the run list.
 * Returns how many streams that is, up to GROUP_MAX, or 0. Each must have a turn at once. */
size_t cx_coalesce(cuexec_stream *leader, cuexec_stream **streams);

/* backlog.c */

/* From any thread: the statistics count a stream's operations from the first to the second. */
void cx_backlog_enrol(cuexec_stream *);
void cx_backlog_withdraw(cuexec_stream *);
/* The module's `measure`. */
void cx_backlogs_measure(struct module *, cuexec_stats *);
/* From any thread: counts an operation in, which may block, or refuses it as the stream is full. */
bool cx_backlog_enter(struct backlog *, const struct op_kind *);
/* From any thread: it was not queued after all. */
void cx_backlog_leave(struct backlog *, const struct op_kind *);
void cx_backlog_push(struct op *);
/* Takes out the first `count` operations, which stay linked, and returns the first. */
struct op *cx_backlog_pop(cuexec_stream *, size_t count);
/* Takes them out, and has them complete. */
void cx_backlog_complete(cuexec_stream *, size_t count);

/* sharing.c */

/* From any thread: others may enqueue on the stream's handle from now on. */
void cx_sharing_begin(cuexec_stream *);
/* Returns an open stream for which that has been called, each one once, or NULL. */
cuexec_stream *cx_sharing_take(struct scheduler *);
/* The stream closes. */
void cx_sharing_end(cuexec_stream *);

/* sticky.c */

/* From any thread: the stream's `stamp` after one more refusal, of FULL, NO_MEMORY or CANCELLED. */
uint64_t cx_stamp_next(uint64_t stamp, cuexec_status);
/* Fails the stream for what was refused or cancelled before an operation that carries these. */
void cx_stream_notice_refusals(cuexec_stream *, uint64_t stamp);

#endif
