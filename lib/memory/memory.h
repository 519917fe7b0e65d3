/* What a runtime has for all of its memory. */
#ifndef CX_MEMORY_MEMORY_H
#define CX_MEMORY_MEMORY_H

#include "stream/stream.h"

/* Memory of the device's, or pinned. It outlives its buffer until the device has finished with it,
 * so operations in a backlog can point here. */
struct allocation {
    struct memory *memory;
    size_t size;
    bool pinned;
    unsigned char *_Atomic address; /* the owner writes it; NULL while there is no memory */
    bool counted;                   /* in the runtime's `device_bytes`; the owner's */
    struct node among_all;
    struct node in_class, in_age; /* while it is in the pinned cache */
    struct mark mark;             /* while it is on its way there */
};

#define PINNED_CLASSES (4 * 64)

struct memory {
    struct layer layer;
    cuexec_runtime *runtime;

    pthread_mutex_t lock; /* guards this group */
    struct list all;
    struct list classes[PINNED_CLASSES]; /* the pinned cache, the most recent first */
    struct list by_age;                  /* the same, the first to be evicted first */
    size_t cached_bytes;
    _Atomic uint64_t uploads_unsent; /* of loans, which wait for their allocations */
    bool evicting;                   /* `evict_work` is queued */
    cuexec_stream *lending_stream;

    /* The owner's. */
    struct work evict_work;
    struct list frees; /* of struct pending_free, oldest first */
    uint64_t frees_seen;
    struct list awaiting_frees, awaiting_slots; /* of struct memory_waiter */
    struct list claims; /* allocations that have waited for frees, and must not be overtaken */
    size_t slots_in_use;
};

struct pending_free {
    struct node node;
    uint64_t number;
    struct allocation *allocation;
    const struct use *uses;
    size_t unissued; /* what it waits for that is not with the device yet */
};

struct memory_waiter {
    struct node node;
    void (*retry)(struct memory_waiter *); /* called once it is off its list */
};

/* From any thread. These return NULL, with the last error set, if memory has run out. */
struct memory *cx_memory_of(const char *call, cuexec_runtime *);
struct allocation *cx_allocation_new(const char *call, struct memory *, size_t size, bool pinned);
/* Frees the record alone. */
void cx_allocation_free(struct allocation *);

/* On the owner thread. */

/* Has those that are in the list now try again, in order. */
void cx_memory_retry(struct list *waiters);

#endif
