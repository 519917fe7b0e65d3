/* A lock-free queue with many producers and one consumer.
 *
 * Producers push onto a stack with one compare-and-swap, which fixes their order; the consumer
 * takes the whole stack and reverses it. Nothing is ever popped singly, so there is no ABA problem,
 * and a producer that is preempted holds up nobody.
 *
 * The low bits of the same word say whether the consumer sleeps and whether the queue is closed.
 * So a push either lands before the close, and is taken, or is refused; and it either lands before
 * the consumer's last look, or sees that it must wake it. A push does not touch the queue after it
 * has landed, when the consumer may already have freed it.
 */
#ifndef CX_BASE_QUEUE_H
#define CX_BASE_QUEUE_H

#include "base/common.h"
#include "base/list.h"

struct item {
    struct link link;
    /* Walking a list misses the cache at every item, so each names one to fetch meanwhile: in the
     * queue, one that was pushed a little earlier; once taken, one a little further on. That one
     * may be gone, and is never read. */
    const void *neighbour;
};

#define LOOK_BACK 4

struct queue {
    _Atomic uint64_t head;
    /* The items below the top, and how many there have been since the last take. These are only
     * hints, so races do no harm. In a busy queue they should share the head's cache line. */
    _Atomic size_t buried_count;
    const void *_Atomic buried[LOOK_BACK];
};

/* Returns false if the queue is closed. */
bool cx_queue_push(struct queue *, struct item *);
/* For what finishes accepted work. Returns false only if the queue is sealed. */
bool cx_queue_push_late(struct queue *, struct item *);
/* Closes the queue and pushes `last`, in one step. */
void cx_queue_close(struct queue *, struct item *last);
bool cx_queue_is_closed(struct queue *);

/* The rest is the consumer's. */

/* Returns the links of all items, oldest first. */
struct link *cx_queue_take(struct queue *);
bool cx_queue_has_items(struct queue *);
void cx_queue_sleep(struct queue *, uint64_t deadline);
/* Refuses every push from now on. Fails if the queue is not empty. */
bool cx_queue_seal(struct queue *);

#endif
