/* A stream's state, and whose turn it is.
 *
 *   IDLE ──► READY ◄──► RUNNING ──► IDLE
 *              ▲           │
 *              │           ▼
 *      THROTTLED, STALLED, BLOCKED or HELD
 */
#include "sched/scheduler.h"

#include "base/clock.h"
#include "base/log.h"
#include "batch/instance.h"
#include "device/trace.h"
#include "fence/budget.h"
#include "fence/poll.h"

/* Operations that one stream issues before the next has its turn: a chain, and what ends it. */
#define QUANTUM (CHAIN_MAX + 8)
/* A chain takes about this long. A turn of closures ends with the one that runs past it. */
#define TURN_TIME (50 * MICROSECOND)
/* Turns between two looks at the runtime's queue. */
#define TURNS_PER_POLL 16
/* Turns in a row after which a stream counts as having the owner to itself. */
#define CROWD_TURNS 8
/* The end of somebody else's capture cannot be waited for, only tried for. */
#define RETRY_AFTER MILLISECOND

static bool is_transition(enum stream_state from, enum stream_state to)
{
    if (from == STREAM_RUNNING)
        return to != STREAM_RUNNING;
    return to == (from == STREAM_READY ? STREAM_RUNNING : STREAM_READY);
}

static struct list *list_for(const cuexec_stream *stream, enum stream_state state)
{
    struct turns *turns = &stream->scheduler->turns;
    if (state == STREAM_THROTTLED || state == STREAM_BLOCKED)
        return stream->timeline.shared ? &turns->waiting : NULL;
    if (state == STREAM_STALLED)
        return &turns->stalled;
    return state == STREAM_READY ? &turns->ready.levels[stream->timeline.urgency] : NULL;
}

static void set_state(cuexec_stream *stream, enum stream_state state)
{
    struct schedule *schedule = &stream->schedule;
    ASSERT_OWNER(stream->runtime);
    ASSERT(is_transition(schedule->state, state));
    ASSERT((state == STREAM_IDLE) == !stream->backlog.ops.first);
    if (schedule->list)
        list_remove(schedule->list, &schedule->node);
    if (schedule->state == STREAM_STALLED)
        cx_timer_stop(stream->runtime, &schedule->retry);
    schedule->state = state;
    schedule->list = list_for(stream, state);
    if (schedule->list)
        list_append(schedule->list, &schedule->node);
}

static cuexec_stream *listed(struct node *node)
{
    return CONTAINER_OF(node, cuexec_stream, schedule.node);
}

static cuexec_stream *first_ready(const struct turns *turns)
{
    struct node *node = cx_run_list_first(&turns->ready);
    return node ? listed(node) : NULL;
}

static struct op *first_op(const cuexec_stream *stream)
{
    return op_of(stream->backlog.ops.first);
}

/* Whether its first operation may be asked again before its wait is over. */
static bool may_retry(const cuexec_stream *stream)
{
    enum stream_state state = stream->schedule.state;
    return state == STREAM_THROTTLED || state == STREAM_STALLED || state == STREAM_BLOCKED;
}

/* The ways to READY. */

void cx_scheduler_adopt(cuexec_stream *stream)
{
    cx_stream_retain(stream)->runtime->unfinished++;
}

void cx_stream_append(struct op *op)
{
    cuexec_stream *stream = op->stream;
    cx_backlog_push(op);
    if (stream->schedule.state != STREAM_IDLE)
        return;
    /* A lazy sync or a free can still come to a stream that is closed. */
    if (stream->timeline.closed)
        cx_scheduler_adopt(stream);
    set_state(stream, STREAM_READY);
}

void cx_stream_unblock(cuexec_stream *stream)
{
    if (stream->schedule.state == STREAM_BLOCKED)
        set_state(stream, STREAM_READY);
}

void cx_stream_interrupt(cuexec_stream *stream)
{
    if (may_retry(stream) ||
        (stream->schedule.state == STREAM_HELD && first_op(stream)->kind->interrupt &&
         first_op(stream)->kind->interrupt(stream, first_op(stream))))
        set_state(stream, STREAM_READY);
}

static void run_wake(struct work *work, cuexec_runtime *runtime)
{
    (void)runtime;
    cuexec_stream *stream = CONTAINER_OF(work, cuexec_stream, schedule.wake_work);
    ASSERT(stream->schedule.state == STREAM_HELD);
    set_state(stream, STREAM_READY);
}

/* The wake-up may come before the operation has returned its wait. It then arrives through the
 * queue, which the owner does not look at during a turn. */
void cx_stream_wake(cuexec_stream *stream)
{
    if (runtime_is_owner(stream->runtime) && stream->schedule.state == STREAM_HELD)
        set_state(stream, STREAM_READY);
    else
        runtime_post(stream->runtime, &stream->schedule.wake_work, run_wake, FOLLOW_UP);
}

/* On the watcher. The head of a held stream's backlog does not change. */
static bool fence_passed(struct fence_callback *callback, const struct error *fault)
{
    cuexec_stream *stream = CONTAINER_OF(callback, cuexec_stream, schedule.hold_callback);
    struct op *op = first_op(stream);
    if (op->kind->passed)
        op->kind->passed(op, fault);
    else
        cx_stream_wake(stream);
    return true;
}

static void run_room(struct work *work, cuexec_runtime *runtime)
{
    (void)runtime;
    cuexec_stream *stream = CONTAINER_OF(work, cuexec_stream, schedule.room_work);
    stream->schedule.watching_room = false;
    cx_timeline_moved_on(&stream->timeline);
    if (stream->schedule.state == STREAM_THROTTLED)
        set_state(stream, STREAM_READY);
}

/* On the watcher. The stream cannot have closed: that waits for a later callback and its work. */
static bool room_returned(struct fence_callback *callback, const struct error *fault)
{
    (void)fault;
    cuexec_stream *stream = CONTAINER_OF(callback, cuexec_stream, schedule.room_callback);
    runtime_post(stream->runtime, &stream->schedule.room_work, run_room, FOLLOW_UP);
    return true;
}

cuexec_stream *cx_stream_woken_by(struct work *work)
{
    if (work->run == run_wake)
        return CONTAINER_OF(work, cuexec_stream, schedule.wake_work);
    return work->run == run_room ? CONTAINER_OF(work, cuexec_stream, schedule.room_work) : NULL;
}

static void retry_due(struct timer *timer)
{
    set_state(CONTAINER_OF(timer, cuexec_stream, schedule.retry), STREAM_READY);
}

/* One stream's turn. Each of these returns the state that the stream goes on in. */

bool cx_stream_has_room(cuexec_stream *stream)
{
    ASSERT(stream->schedule.state == STREAM_RUNNING);
    struct turns *turns = &stream->scheduler->turns;
    if (!turns->forcing)
        return cx_budget_has_room(&stream->timeline);
    if (!turns->warned && !stream->timeline.closed && cx_budget_is_overdrawn(&stream->timeline)) {
        turns->warned = true;
        cx_log(CUEXEC_LOG_WARNING,
               "the owner thread may wait for stream \"%s\": a plain closure needs more of its "
               "backlog than the driver takes, since a handle is shared",
               stream->name);
    }
    return true;
}

bool cx_stream_should_wait_on_host(cuexec_stream *stream)
{
    return !stream->scheduler->turns.forcing && !stream->timeline.shared &&
           cx_budget_is_spent(&stream->timeline);
}

static enum stream_state stall(cuexec_stream *stream)
{
    cx_timer_start(stream->runtime, &stream->schedule.retry, RETRY_AFTER, retry_due);
    return STREAM_STALLED;
}

static enum stream_state throttle(cuexec_stream *stream)
{
    struct schedule *schedule = &stream->schedule;
    if (!schedule->watching_room &&
        !cx_budget_watch(&stream->timeline, &schedule->room_callback, room_returned))
        return stall(stream);
    schedule->watching_room = true;
    return STREAM_THROTTLED;
}

static enum stream_state follow(cuexec_stream *stream, enum op_result result)
{
    switch (result) {
    case OP_DONE:
        stream->schedule.begun = false;
        if (first_op(stream)->kind->ends_graph == END_SYNC || first_op(stream)->kind->fences)
            cx_gather_end_request(stream);
        cx_backlog_complete(stream, 1);
        break;
    case OP_AGAIN:
        stream->schedule.begun = true;
        break;
    case OP_WAIT_ROOM:
        return throttle(stream);
    case OP_WAIT_HANDLE:
        return stall(stream);
    case OP_WAIT_STREAM:
        return STREAM_BLOCKED;
    case OP_WAIT_FENCE:
        cx_timeline_watch(&stream->timeline, &stream->schedule.hold_callback, fence_passed, true);
        return STREAM_HELD;
    case OP_WAIT_WAKE:
        return STREAM_HELD;
    }
    return STREAM_RUNNING;
}

static enum stream_state issue(cuexec_stream *stream, struct op *op)
{
    const struct op_kind *kind = op->kind;
    if (!kind->unstamped)
        cx_stream_notice_refusals(stream, op->stamp);
    if (kind->enqueues && !stream->schedule.begun) {
        if (!cx_stream_can_issue(stream))
            return follow(stream, OP_DONE);
        if (!cx_stream_has_room(stream))
            return follow(stream, OP_WAIT_ROOM);
        if (cx_gather_lingers(stream))
            return STREAM_READY;
        if (cx_gather_issue(stream))
            return STREAM_RUNNING;
    }
    return follow(stream, kind->issue ? kind->issue(stream, op) : OP_DONE);
}

static enum stream_state issue_some(cuexec_stream *stream, size_t quantum)
{
    const struct backlog *backlog = &stream->backlog;
    struct turns *turns = &stream->scheduler->turns;
    enum stream_state state = STREAM_RUNNING;
    uint64_t end = 0;
    for (size_t start = backlog->popped; state == STREAM_RUNNING;) {
        if (!backlog->ops.first)
            return STREAM_IDLE;
        bool ends_request = backlog->popped - start == quantum && !first_op(stream)->kind->node &&
                            first_op(stream)->kind->fences;
        if ((backlog->popped - start >= quantum && !ends_request) || turns->overtime)
            return STREAM_READY;
        /* Only the program's code can take long, so the clock is read only around that. */
        bool timed = quantum != SIZE_MAX && first_op(stream)->kind->ends_graph == END_CLOSURE;
        if (timed && !end)
            end = clock_after(TURN_TIME);
        if (cx_tracing)
            cx_trace_push(stream->name, first_op(stream));
        state = issue(stream, first_op(stream));
        if (cx_tracing)
            cx_trace_pop();
        turns->overtime = timed && clock_now() > end;
    }
    return state;
}

/* Issues about `quantum` operations of a ready stream, which may be 0, and a sync right behind
 * them. Returns whether any was done. A stream that is closed may be gone afterwards. */
static bool advance(cuexec_stream *stream, size_t quantum)
{
    struct turns *turns = &stream->scheduler->turns;
    size_t popped = stream->backlog.popped;
    ASSERT(!turns->running);
    turns->running = stream;
    turns->overtime = false;
    set_state(stream, STREAM_RUNNING);
    cx_gather_complete_shared(stream);
    enum stream_state state = issue_some(stream, quantum);
    set_state(stream, state);
    turns->running = NULL;
    turns->must_force |= state != STREAM_IDLE && state != STREAM_READY && !turns->forcing;
    bool progressed = stream->backlog.popped != popped;
    if (state == STREAM_IDLE && stream->timeline.closed) {
        stream->runtime->unfinished--;
        cx_stream_release(stream);
    }
    return progressed;
}

/* Turns. */

/* Returns whether others have shared it. */
static bool take_turn(struct turns *turns, cuexec_stream *stream)
{
    if (turns->last != stream)
        turns->crowd = CROWD_TURNS;
    turns->last = stream;
    size_t quantum = stream_is_outranked(stream) ? OUTRANKED_CHAIN : QUANTUM;
    cuexec_stream *sharing[GROUP_MAX];
    size_t count = stream->coalesces ? cx_coalesce(stream, sharing) : 0;
    /* No other work may come between, so these turns are only for the requests' syncs. */
    for (size_t i = 0; i < count; i++)
        advance(sharing[i], 0);
    if (!count && advance(stream, quantum) && turns->crowd)
        turns->crowd--;
    return count != 0;
}

bool cx_scheduler_has_urgent(const struct scheduler *scheduler)
{
    return scheduler->timelines.outranking[0];
}

bool cx_scheduler_has_ordinary_work(const struct scheduler *scheduler)
{
    return scheduler->turns.ready.levels[0].first;
}

bool cx_scheduler_run(struct scheduler *scheduler)
{
    struct turns *turns = &scheduler->turns;
    if (!first_ready(turns))
        return false;
    /* If the device was reset this fails the runtime, and the turns skip their work. */
    cx_runtime_is_usable(scheduler->module.runtime);
    /* A stream that goes back into the list waits for the next poll, when its backlog has grown. */
    const struct node *last = turns->ready.levels[0].last;
    /* Urgent work may arrive at any time, and should wait for one turn at most. */
    int most = cx_scheduler_has_urgent(scheduler) ? 1 : TURNS_PER_POLL;
    turns->polling = true;
    for (int turn = 0; turn < most && first_ready(turns); turn++) {
        struct node *next = cx_run_list_choose(&turns->ready);
        /* Requests that have come meanwhile make the next shared graph larger. */
        if (take_turn(turns, listed(next)) || next == last || turns->overtime)
            break;
    }
    turns->polling = false;
    return first_ready(turns) != NULL;
}

/* Forcing. A plain closure may enqueue on a shared handle, and then relies on the stream's earlier
 * work being there already. So before one runs, the budget gives way for such streams. */

/* Advances it as far as it goes by itself, and returns the stream that it then waits for, if any.
 */
static cuexec_stream *force_alone(cuexec_stream *stream)
{
    if (stream->schedule.state != STREAM_BLOCKED)
        cx_stream_interrupt(stream);
    if (stream->schedule.state == STREAM_READY)
        advance(stream, SIZE_MAX);
    if (stream->schedule.state != STREAM_BLOCKED)
        return NULL;
    return first_op(stream)->kind->blocker(first_op(stream));
}

/* `forced_by` links a stack of streams, each of which waits for the one above it. No stream waits
 * for itself through others, so a blocker that is on the stack already has been unblocked. */
void cx_stream_force(cuexec_stream *root)
{
    struct turns *turns = &root->scheduler->turns;
    turns->forcing = true;
    cx_timeline_handle(&root->timeline);
    root->schedule.forced_by = cx_stream_retain(root);
    for (cuexec_stream *top = root; top;) {
        cuexec_stream *blocker = force_alone(top);
        if (blocker && !blocker->schedule.forced_by) {
            cx_stream_retain(blocker)->schedule.forced_by = top;
            top = blocker;
            continue;
        }
        do {
            cuexec_stream *done = top;
            top = done == root ? NULL : done->schedule.forced_by;
            done->schedule.forced_by = NULL;
            cx_stream_release(done);
        } while (top && top->schedule.state != STREAM_READY);
    }
    turns->forcing = false;
}

static void make_ready(struct list *streams)
{
    while (streams->first)
        set_state(listed(streams->first), STREAM_READY);
}

/* The streams still take turns, so that slow closures hold no other up for long. */
static void issue_ready(struct scheduler *scheduler)
{
    struct turns *turns = &scheduler->turns;
    cx_runtime_is_usable(scheduler->module.runtime);
    while (first_ready(turns)) {
        advance(first_ready(turns), QUANTUM);
        /* No timer polls the fences meanwhile. */
        if (turns->overtime)
            cx_poll_hand_over_all(&scheduler->timelines);
    }
}

/* A handle can become shared at any time. Its stream is then missing from `waiting`, and the handle
 * may lack a group's work. */
static bool can_issue_more(struct scheduler *scheduler)
{
    for (cuexec_stream *stream; (stream = cx_sharing_take(scheduler));) {
        cx_timeline_handle(&stream->timeline);
        cx_stream_interrupt(stream);
    }
    return first_ready(&scheduler->turns) || scheduler->turns.must_force;
}

static void flush_for_closure(struct scheduler *scheduler)
{
    struct turns *turns = &scheduler->turns;
    make_ready(&turns->stalled);
    if (!can_issue_more(scheduler))
        return;
    issue_ready(scheduler);
    while (can_issue_more(scheduler)) {
        cuexec_stream *stream = first_ready(turns);
        if (!stream) {
            turns->must_force = false;
            make_ready(&turns->waiting);
            make_ready(&turns->stalled);
        } else if (stream->timeline.shared) {
            cx_stream_force(stream);
        } else {
            advance(stream, QUANTUM);
        }
    }
}

void cx_scheduler_flush(struct scheduler *scheduler, enum flush flush)
{
    if (flush == FLUSH_WITHIN_BUDGET) {
        issue_ready(scheduler);
        return;
    }
    flush_for_closure(scheduler);
    cx_poll_hand_over_all(&scheduler->timelines);
    cx_instances_drop_batches(&scheduler->cache);
}

void cx_stream_capture(cuexec_stream *stream, struct fifo *ops, uint64_t stamp,
                       struct device_graph **graph)
{
    struct timeline *timeline = &stream->timeline;
    /* A sync of the whole runtime may have come first. */
    cx_stream_force(stream);
    if (!cx_stream_error(stream) && cx_timeline_begin_capture(timeline) != CUEXEC_OK)
        cx_stream_fail(stream, cx_stream_device_error(stream));
    for (struct link *link; (link = fifo_pop(ops));)
        cx_stream_append(op_of(link));
    cx_stream_force(stream);
    ASSERT(stream->schedule.state == STREAM_IDLE);
    cx_stream_notice_refusals(stream, stamp);
    if (timeline->capturing && cx_timeline_end_capture(timeline, graph) != CUEXEC_OK &&
        !cx_stream_error(stream))
        cx_stream_fail(stream, cx_stream_device_error(stream));
}
