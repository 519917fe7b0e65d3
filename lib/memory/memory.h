/* What a runtime has for all of its memory. */
#ifndef CX_MEMORY_MEMORY_H
#define CX_MEMORY_MEMORY_H

#include "future/future.h"
#include "memory/ledger.h"
#include "runtime/module.h"
#include "sched/stream.h"

/* Memory of the device's, or pinned. It outlives its buffer until the device has finished with it,
 * so operations in a backlog can point here. */
struct allocation {
    struct memory *memory;
    size_t size;
    bool pinned;
    bool out_of_reach;      /* of the library's kernels */
    bool captured;          /* it is scratch of a graph's, and not the pool's */
    cuexec_future *release; /* NULL unless it is the program's: dropping this lets go of it */
    unsigned char *_Atomic address; /* the owner writes it; NULL while there is no memory */
    bool counted;                   /* in the runtime's `device_bytes`; the owner's */
    struct pending_free *pending;   /* the owner's: its free, once that has begun */
    struct node among_all;
    struct node in_class, in_age;   /* while it is in the pinned cache */
    struct fence_callback callback; /* while it is on its way there */
    struct tree_node in_scratch;
};

#define PINNED_CLASSES (4 * 64)

struct memory {
    struct module module;

    pthread_mutex_t lock; /* guards this group */
    struct list all;      /* memory.c writes it */
    /* The pinned cache, which pinned.c writes. */
    struct list classes[PINNED_CLASSES]; /* the most recent first */
    struct list by_age;                  /* the first to be evicted first */
    size_t cached_bytes;
    struct async evict;

    /* The rest is the owner's. Frees and allocations are numbered as they arrive. */
    uint64_t arrivals;

    size_t unpinned_copies; /* transfer.c */
    struct tree scratch;    /* scratch.c: its allocations, by address */

    /* free_filter.c */
    struct list frees;         /* of struct pending_free, oldest first */
    struct list tracked_frees; /* those with a use that is behind tracked work */
    struct tree free_uses;     /* their uses, by stream */
    size_t free_count;
    uint64_t searches;

    /* claim.c */
    struct tree ledger;  /* the claims, and the frees that are not yet issued everywhere */
    size_t issued_bytes; /* in the other frees */
    struct heap asleep_by_age, asleep_by_size; /* the claims that wait */
    struct list wary_claims;                   /* those that pass over some frees */

    /* query.c: the trims that wait for all earlier frees, and those that pass over some. */
    struct list trims, wary_trims;

    /* staging.c */
    size_t slots_in_use;
    struct list awaiting_slots; /* of struct memory_waiter */
    struct async offer_slots;
    struct timer offer_timer;
};

/* A stream that was given a buffer, with all that the free will need, so that it cannot fail. */
struct use {
    cuexec_stream *stream; /* a reference */
    cuexec_buffer *buffer;
    struct use *next;
    struct tree_node by_stream; /* in its buffer's tree, and during the free in the memory's */
    struct op op;
    struct fence_callback callback;
    struct listener dependents; /* of the stream, if it had any when the buffer was freed */
    bool behind_tracked; /* at that time, the stream may have been waiting for tracked work */
};

struct pending_free {
    struct node node, among_tracked;
    uint64_t number;
    uint64_t search; /* the last that has looked at it */
    struct allocation *allocation;
    struct use *uses;
    struct ledger_entry entry; /* has its device bytes, also while it is not in the ledger */
    /* Its operations that are still in a backlog, and the streams that had dependents. Those are
     * never counted out, so such a free never counts as held up by the device alone. */
    size_t unissued;
};

struct memory_waiter {
    struct node node;
    struct list *list;                     /* that it is in, or NULL */
    void (*retry)(struct memory_waiter *); /* called once it is off its list */
};

/* From any thread. These return NULL, with the last error set, if memory has run out. */
struct memory *cx_memory_of(const char *call, cuexec_runtime *);
struct allocation *cx_allocation_new(const char *call, struct memory *, size_t size, bool pinned);
/* Frees the record alone. */
void cx_allocation_free(struct allocation *);

/* On the owner thread. */

/* After a free: has the pool give back what exceeds the runtime's `release_threshold`. */
void cx_memory_keep_threshold(cuexec_runtime *);

void cx_memory_wait(struct list *waiters, struct memory_waiter *);
/* Returns whether it was waiting. */
bool cx_memory_stop_waiting(struct memory_waiter *);
/* Has the first try again. */
void cx_memory_retry_first(struct list *waiters);

#endif
