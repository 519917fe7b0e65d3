/* A stream of the device's, and how far it has got.
 *
 * Its *position* counts the entries that it has put into the driver's queues. A *fence* writes the
 * position to a word of host memory once the device has come that far. So learning that work has
 * ended is a load from memory, and the difference between the two is what is still in flight.
 *
 * A write that waits in the stream blocks all streams that share its hardware queue. So beside
 * other streams, a sync's fence is a kernel at the end of a chain, or an event that the owner
 * polls; see fence/poll.h. Long stretches of work still get writes.
 */
#ifndef CX_FENCE_TIMELINE_H
#define CX_FENCE_TIMELINE_H

#include "fence/watcher.h"
#include "fence/words.h"

#define RECENT_KERNELS 8
/* As many as a GPU has. */
#define PRIORITY_LEVELS 6
/* A GPU can have 128 kernels resident. A fence kernel that waits is one, and so is an early copy
 * before it. */
#define MAX_FENCE_KERNELS 32

/* A fence kernel may be resident until the word has reached the value. */
struct fence_kernel {
    const _Atomic uint64_t *word; /* NULL for none */
    uint64_t value;
};

/* Work of one timeline's that is on another's handle. It is over when the word has reached the
 * value. */
struct lead {
    const _Atomic uint64_t *word; /* NULL for none */
    uint64_t value;
    void *event; /* behind that work */
};

/* All timelines of a runtime. Only this folder writes it. */
struct timelines {
    cuexec_runtime *runtime;
    struct list open;
    size_t open_count, wrapped_count;
    size_t outranking[PRIORITY_LEVELS]; /* open ones that are more urgent than each level */
    uint64_t in_flight;                 /* entries in the driver's queues, as far as is known */
    uint64_t since_sweep;               /* entries issued since all words were last read */
    struct fence_kernel fence_kernels[MAX_FENCE_KERNELS];
    size_t next_fence_kernel;
    struct list unwritten; /* poll.c: those whose last fence is an event and nothing else */
    size_t polled_count;   /* poll.c */
    struct list unsynced;  /* driver_sync.c: those with fences that the driver does not know of */
    struct timer sync_timer;
    struct words words;
    struct watcher watcher;
};

/* Only this folder writes it, on the owner thread. Any thread may set `shared`, and `callbacks` is
 * the watcher's. */
struct timeline {
    /* Constant once it is open. */
    cuexec_runtime *runtime;
    struct timelines *all;
    void *native;
    bool wrapped;
    unsigned urgency; /* below PRIORITY_LEVELS; 0 for the default, which is the least */
    const char *name;
    struct fence_word word;

    atomic_bool shared; /* others may enqueue on `native` */
    atomic_bool closed; /* the device's stream is gone */

    uint64_t position;
    uint64_t fenced;        /* the value of the last fence */
    uint64_t seen;          /* the last value read from the word */
    uint64_t worked;        /* a fence from here on follows all but allocations and frees */
    uint64_t stalled_since; /* since when somebody else's capture has kept a fence out, or 0 */
    bool capturing;         /* the library's own capture is open, and nothing counts */
    bool live;              /* since its last sync it has been throttled, and has moved on */
    bool can_chain;         /* that was so, and no closure has had the handle since */
    struct fence_kernel *fence_kernel; /* its last, which may be another timeline's by now */
    struct lead lead;                  /* that its own handle does not wait for yet */
    struct node node;
    struct polled_fence {
        void *event;
        uint64_t value; /* 0 if there is none */
        uint64_t since;
        bool handed_over; /* that has been tried */
        bool written;     /* the device will write it too */
        struct timer timer;
        struct node node;
    } polled;
    struct driver_sync {
        bool listed;
        bool had_closure, overdue; /* since the driver last synchronized it */
        struct node node;
    } sync;
    struct recent_kernel {
        const struct device_kernel *kernel;
        uint64_t position;
    } recent[RECENT_KERNELS];

    _Alignas(APART) struct callback_list callbacks;
};

/* What a fence must follow. */
enum coverage {
    OWN_WORK, /* what the library has issued */
    ALL_WORK, /* also what others have enqueued on a shared handle */
};

/* From any thread: others may enqueue on the handle from now on. */
void cx_timeline_share(struct timeline *);

/* The rest is for the owner thread. */

cuexec_status cx_timelines_start(struct timelines *, cuexec_runtime *);
void cx_timelines_stop(struct timelines *);
/* Adds the streams and kernels that are in flight to the thread's last message. */
void cx_timelines_describe(const struct timelines *);

/* Makes a stream with that priority, or wraps `*foreign` unless that is NULL. `name` is borrowed.
 * With `shares_waking`, its waiters help to wake each other. */
cuexec_status cx_timeline_open(struct timeline *, struct timelines *, const char *name,
                               int priority, bool shares_waking, void *const *foreign);
/* The watcher must have run its last callback. */
void cx_timeline_close(struct timeline *);

/* Returns the handle, having put it behind all of the timeline's work. */
void *cx_timeline_handle(struct timeline *);
/* The same, to enqueue work on. Call it each time, just before. */
void *cx_timeline_enqueue(struct timeline *);
/* The same for a closure, which may do anything with it. */
void *cx_timeline_lend(struct timeline *);
/* Whether a chain runs there as its launches would. */
bool cx_timeline_can_chain(struct timeline *);
/* It has room again, having been throttled. */
void cx_timeline_moved_on(struct timeline *);
/* Counts entries that have gone to the driver. */
void cx_timeline_count(struct timeline *, uint64_t entries);
/* Notes a kernel among those, for the message of a fault. */
void cx_timeline_note(struct timeline *, const struct device_kernel *);
/* That kernel is about to be freed. */
void cx_timelines_forget(struct timelines *, const struct device_kernel *);
/* Reads the word, and gives back the share of what has finished. */
void cx_timeline_refresh(struct timeline *);
/* Whether the device is known to have nothing left to do for the stream. */
bool cx_timeline_is_idle(struct timeline *);

static inline bool timeline_has_passed_fences(const struct timeline *timeline)
{
    return atomic_load(timeline->word.host) >= timeline->fenced;
}

/* A write of the next position has been put behind a polled event. */
static inline void timeline_count_late_write(struct timeline *timeline)
{
    timeline->fenced = ++timeline->position;
    timeline->all->in_flight++;
}

/* Makes sure that the last fence covers that work. */
cuexec_status cx_timeline_fence(struct timeline *, enum coverage);
/* The same, for work that cannot be refused. Returns false if somebody else's capture is in the
 * way: try again soon. Otherwise the work is covered, or the runtime has failed for want of a
 * fence. */
bool cx_timeline_require_fence(struct timeline *, enum coverage);
/* Nobody is waiting to try again, so the time limit on a capture starts anew. */
static inline void timeline_end_stall(struct timeline *timeline)
{
    timeline->stalled_since = 0;
}

/* Whether a chain that a fence is to follow should end in a fence kernel. */
bool cx_timeline_takes_fence_kernel(struct timeline *);
/* Such a chain has been launched and counted, and writes the position. */
void cx_timeline_fenced_by_kernel(struct timeline *);

/* These are for fence/group.c. The first adds a fence that the device writes. The second counts
 * work that another timeline has launched, and a fence that the watcher will write. */
cuexec_status cx_timeline_fence_by_write(struct timeline *);
void cx_timeline_follow(struct timeline *, struct lead);
/* A device call that accepted work depends on has failed, and so does the runtime. */
void cx_timeline_give_up(struct timeline *);

/* Has the watcher call `reached` when the device has passed the last fence. With `awaited`,
 * somebody is waiting for that, so the watcher is woken at once. */
void cx_timeline_watch(struct timeline *, struct fence_callback *,
                       bool (*reached)(struct fence_callback *, const struct error *fault),
                       bool awaited);

/* Fails if somebody else is capturing a shared handle: what went there now would not run. */
cuexec_status cx_timeline_check_handle(struct timeline *);
/* Follows cx_timeline_lend(). Fails if the borrower has left a capture open, and discards that. */
cuexec_status cx_timeline_take_back(struct timeline *);
/* Between these two, what is issued is captured into a graph, and does not run. */
cuexec_status cx_timeline_begin_capture(struct timeline *);
cuexec_status cx_timeline_end_capture(struct timeline *, struct device_graph **graph);

#endif
