/* A runtime's one cache of graphs that are ready to launch. It is for the owner thread.
 *
 * The launches of one such graph run in sequence, even on different streams. So a graph that is in
 * flight belongs to its stream, and one key may have several copies.
 */
#ifndef CX_BATCH_CACHE_H
#define CX_BATCH_CACHE_H

#include "fence/progress.h"

#define CACHE_BUCKETS 256

/* Graphs that are evicted for each other, the least recently used first. All zeros is empty. */
struct cache_set {
    struct list by_age;
    size_t count, nodes;
};

/* The start of a block from malloc(), which the cache frees. */
struct cached_graph {
    const struct cached_class *class;
    uint64_t key;
    size_t nodes;
    bool single;  /* it can have no copies, so all timelines share it */
    bool updated; /* it has an update kernel: in flight, not even its own timeline may launch it */
    struct cache_set *set;
    struct node in_bucket, in_age;
    /* Its last launch has ended when the word has reached the position. NULL before the first. */
    const _Atomic uint64_t *last_word;
    uint64_t last_position;
};

struct graph_cache;

struct cached_class {
    /* Whether a graph of this class, whose key is right, is the one that `wanted` describes. */
    bool (*matches)(const struct cached_graph *, const void *wanted);
    /* Releases the device's graph, which may be in flight. */
    void (*release)(struct cached_graph *, struct graph_cache *);
};

struct graph_cache {
    cuexec_runtime *runtime;
    struct timelines *timelines;
    size_t count;             /* of all sets */
    size_t updated;           /* of those: the ones with an update kernel */
    size_t slots;             /* slots.c: that the driver's table is known to have */
    struct drain slots_drain; /* slots.c */
    struct cache_set batches; /* the graphs that the library has made by itself */
    size_t capacity;          /* of that set, in graphs; 0 if batching is off */
    size_t captured;          /* instance.c: the graphs of closures in that set */
    struct timer expiry;      /* instance.c */
    uint64_t credit;          /* in operations */
    struct list buckets[CACHE_BUCKETS];
};

/* Extends the key of a sequence by one member. */
static inline uint64_t cache_key(uint64_t key, uintptr_t member)
{
    return (key ^ key >> 29 ^ member) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline bool was_last_on(const struct cached_graph *graph, const struct timeline *timeline)
{
    return graph->last_word == timeline->word.host;
}

static inline bool is_in_flight(const struct cached_graph *graph)
{
    return graph->last_word &&
           atomic_load_explicit(graph->last_word, memory_order_acquire) < graph->last_position;
}

/* `cache` is all zeros. */
void cx_cache_init(struct graph_cache *, struct timelines *);

/* Finds a graph that `timeline` may launch: its own if it `prefers_own`, else the one that was used
 * last, which is still in the CPU's caches. */
struct cached_graph *cx_cache_find(struct graph_cache *, const struct cached_class *, uint64_t key,
                                   const void *wanted, const struct timeline *, bool prefers_own);
/* Its class, key and nodes are set. */
void cx_cache_add(struct graph_cache *, struct cache_set *, struct cached_graph *);
/* It has just been launched on `timeline`, and counted there. */
void cx_cache_launched(struct graph_cache *, struct cached_graph *, const struct timeline *);
void cx_cache_evict(struct graph_cache *, struct cached_graph *);
/* Evicts the batches of that class for which `is_stale` holds. */
void cx_cache_evict_if(struct graph_cache *, const struct cached_class *,
                       bool (*is_stale)(struct cached_graph *, const void *arg), const void *arg);
/* Evicts from the set until it has at most `count` graphs. */
void cx_cache_shrink(struct graph_cache *, struct cache_set *, size_t count);

/* Chains with an update kernel that were evicted, and that the device still holds. */
size_t cx_cache_retired(const struct graph_cache *);
/* Whether a batch of that many nodes fits in beside the others. */
bool cx_cache_has_room(const struct graph_cache *, size_t nodes);
void cx_cache_make_room(struct graph_cache *, size_t nodes);

/* Building a batch in place of another is paid for by operations, at under 0.2 us each, so that the
 * cache cannot thrash. */
void cx_cache_earn(struct graph_cache *, size_t operations);
bool cx_cache_can_pay(const struct graph_cache *, size_t nodes);
void cx_cache_pay(struct graph_cache *, size_t nodes);

#endif
