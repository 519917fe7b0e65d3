#include "base/queue.h"

#include "base/park.h"
#include "base/spin.h"

#define ASLEEP UINT64_C(1)
#define CLOSED UINT64_C(2)
#define SEALED UINT64_C(4)
#define FLAGS UINT64_C(7)

#define MAX_BACKOFF 64
/* In a deeper queue, producers race so often that they would lose many of the shared hints. Each
 * then has several items of its own in it, and names one of those. */
#define MOST_BURIED 64

static struct link *top_of(uint64_t head)
{
    return (struct link *)(uintptr_t)(head & ~FLAGS); // NOLINT(performance-no-int-to-ptr)
}

/* An item is about to go on `top`. Returns its neighbour, which may be the thread's `own`. */
static const void *bury(struct queue *queue, const struct link *top, const void *own)
{
    size_t count = atomic_load_explicit(&queue->buried_count, memory_order_relaxed);
    if (count >= MOST_BURIED)
        return own;
    const void *_Atomic *slot = &queue->buried[count % LOOK_BACK];
    const void *deepest = atomic_load_explicit(slot, memory_order_relaxed);
    atomic_store_explicit(slot, top, memory_order_relaxed);
    atomic_store_explicit(&queue->buried_count, count + 1, memory_order_relaxed);
    return count < LOOK_BACK ? NULL : deepest;
}

static void fetch_buried(struct queue *queue)
{
    size_t count = atomic_load_explicit(&queue->buried_count, memory_order_relaxed);
    for (size_t i = 0; i < LESSER(count, LOOK_BACK); i++)
        __builtin_prefetch(atomic_load_explicit(&queue->buried[i], memory_order_relaxed), 1);
    if (count)
        atomic_store_explicit(&queue->buried_count, 0, memory_order_relaxed);
}

static bool push(struct queue *queue, struct item *item, uint64_t refused_by, uint64_t set)
{
    static _Thread_local const void *recent[LOOK_BACK];
    static _Thread_local unsigned pushes;
    const void *own = recent[pushes % LOOK_BACK];
    recent[pushes++ % LOOK_BACK] = item;

    struct link *link = &item->link;
    /* Guessing saves fetching the line twice, once to read it and once to own it. */
    uint64_t head = 0;
    for (unsigned backoff = 0;; backoff = LESSER(4 * backoff + 4, MAX_BACKOFF)) {
        for (int attempt = 0; attempt < 2; attempt++) {
            if (head & refused_by)
                return false;
            link->next = top_of(head);
            item->neighbour = link->next ? bury(queue, link->next, own) : NULL;
            uint64_t pushed = (uintptr_t)link | (head & CLOSED) | set;
            if (atomic_compare_exchange_strong(&queue->head, &head, pushed)) {
                if (head & ASLEEP)
                    cx_unpark(&queue->head);
                return true;
            }
        }
        /* Stepping aside lets the winner push a burst while the line is in its cache. */
        for (unsigned turn = 0; turn < backoff; turn++)
            cpu_relax();
    }
}

bool cx_queue_push(struct queue *queue, struct item *item)
{
    return push(queue, item, CLOSED, 0);
}

bool cx_queue_push_late(struct queue *queue, struct item *item)
{
    return push(queue, item, SEALED, 0);
}

void cx_queue_close(struct queue *queue, struct item *last)
{
    push(queue, last, 0, CLOSED);
}

bool cx_queue_is_closed(struct queue *queue)
{
    return atomic_load(&queue->head) & CLOSED;
}

bool cx_queue_has_items(struct queue *queue)
{
    return top_of(atomic_load(&queue->head)) != NULL;
}

struct link *cx_queue_take(struct queue *queue)
{
    if (!cx_queue_has_items(queue))
        return NULL;
    struct link *newest = top_of(atomic_fetch_and(&queue->head, CLOSED));
    fetch_buried(queue);
    struct link *oldest = NULL;
    const void *later[LOOK_BACK] = {NULL};
    for (unsigned count = 0; newest; count++) {
        struct link *next = newest->next;
        struct item *item = CONTAINER_OF(newest, struct item, link);
        __builtin_prefetch(item->neighbour, 1);
        item->neighbour = later[count % LOOK_BACK];
        later[count % LOOK_BACK] = item;
        newest->next = oldest;
        oldest = newest;
        newest = next;
    }
    return oldest;
}

static bool flag_if_empty(struct queue *queue, uint64_t flag, uint64_t *flagged)
{
    uint64_t empty = atomic_load(&queue->head) & CLOSED;
    *flagged = empty | flag;
    return atomic_compare_exchange_strong(&queue->head, &empty, *flagged);
}

void cx_queue_sleep(struct queue *queue, uint64_t deadline)
{
    uint64_t asleep;
    if (flag_if_empty(queue, ASLEEP, &asleep) && !cx_park(&queue->head, asleep, deadline))
        atomic_fetch_and(&queue->head, ~ASLEEP);
}

bool cx_queue_seal(struct queue *queue)
{
    uint64_t sealed;
    return flag_if_empty(queue, SEALED, &sealed);
}
