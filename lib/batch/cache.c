#include "batch/cache.h"

#include "base/log.h"

#include <stdlib.h>

#define DEFAULT_CACHE_BYTES ((size_t)64 << 20)
/* The longest batch holds about half of this; the rest is for its arguments and for rounding. */
#define BYTES_PER_GRAPH ((size_t)512 << 10)
/* The driver starts with room for about 4000 kernels in graphs, and waits for running kernels when
 * it needs more. The default cache stays below that, and a larger one grows in proportion. */
#define NODES_PER_GRAPH 28
#define FEWEST_NODES (NODES_PER_GRAPH * DEFAULT_CACHE_BYTES / BYTES_PER_GRAPH)

/* Urgent work waits for a build, so beside an urgent stream they are this many times rarer. */
#define URGENT_SURCHARGE 16
/* Enough to replace the whole cache. An empty one fills for free, so it starts with less. */
#define MAX_CREDIT (1 << 18)
#define FIRST_CREDIT (MAX_CREDIT / 4)

void cx_cache_init(struct graph_cache *cache, struct timelines *timelines)
{
    const cuexec_runtime_options *options = &timelines->runtime->options;
    size_t bytes = options->fusion_cache_bytes ? options->fusion_cache_bytes : DEFAULT_CACHE_BYTES;
    cache->runtime = timelines->runtime;
    cache->timelines = timelines;
    cache->capacity = options->flags & CUEXEC_RUNTIME_NO_FUSION ? 0 : bytes / BYTES_PER_GRAPH;
    cache->credit = FIRST_CREDIT;
    if (bytes < BYTES_PER_GRAPH && !(options->flags & CUEXEC_RUNTIME_NO_FUSION))
        cx_log(CUEXEC_LOG_WARNING,
               "fusion is off: fusion_cache_bytes is %zu, and a graph needs %zu", bytes,
               BYTES_PER_GRAPH);
}

static struct list *bucket_of(struct graph_cache *cache, uint64_t key)
{
    return &cache->buckets[(key >> 32) % CACHE_BUCKETS];
}

static bool is_free(const struct cached_graph *graph)
{
    return graph->single || !is_in_flight(graph);
}

struct cached_graph *cx_cache_find(struct graph_cache *cache, const struct cached_class *class,
                                   uint64_t key, const void *wanted,
                                   const struct timeline *timeline, bool prefers_own)
{
    struct cached_graph *found = NULL;
    for (struct node *node = bucket_of(cache, key)->first; node; node = node->next) {
        struct cached_graph *graph = CONTAINER_OF(node, struct cached_graph, in_bucket);
        bool own = was_last_on(graph, timeline);
        if (graph->key != key || graph->class != class || (!own && (found || !is_free(graph))) ||
            (graph->updated && is_in_flight(graph)) || !class->matches(graph, wanted))
            continue;
        found = graph;
        if (own || !prefers_own)
            break;
    }
    return found;
}

void cx_cache_add(struct graph_cache *cache, struct cache_set *set, struct cached_graph *graph)
{
    ASSERT_OWNER(cache->runtime);
    graph->set = set;
    graph->last_word = NULL;
    list_append(bucket_of(cache, graph->key), &graph->in_bucket);
    list_append(&set->by_age, &graph->in_age);
    cache->count++;
    cache->updated += graph->updated;
    set->count++;
    set->nodes += graph->nodes;
}

void cx_cache_launched(struct graph_cache *cache, struct cached_graph *graph,
                       const struct timeline *timeline)
{
    graph->last_word = timeline->word.host;
    graph->last_position = timeline->position;
    list_remove(bucket_of(cache, graph->key), &graph->in_bucket);
    list_insert(bucket_of(cache, graph->key), NULL, &graph->in_bucket);
    list_remove(&graph->set->by_age, &graph->in_age);
    list_append(&graph->set->by_age, &graph->in_age);
}

void cx_cache_evict(struct graph_cache *cache, struct cached_graph *graph)
{
    list_remove(bucket_of(cache, graph->key), &graph->in_bucket);
    list_remove(&graph->set->by_age, &graph->in_age);
    cache->count--;
    cache->updated -= graph->updated;
    graph->set->count--;
    graph->set->nodes -= graph->nodes;
    graph->class->release(graph, cache);
    free(graph);
}

void cx_cache_evict_if(struct graph_cache *cache, const struct cached_class *class,
                       bool (*is_stale)(struct cached_graph *, const void *arg), const void *arg)
{
    for (struct node *node = cache->batches.by_age.first; node;) {
        struct cached_graph *graph = CONTAINER_OF(node, struct cached_graph, in_age);
        node = node->next;
        if (graph->class == class && is_stale(graph, arg))
            cx_cache_evict(cache, graph);
    }
}

void cx_cache_shrink(struct graph_cache *cache, struct cache_set *set, size_t count)
{
    for (struct node *node = set->by_age.first; set->count > count;) {
        struct cached_graph *oldest = CONTAINER_OF(node, struct cached_graph, in_age);
        node = node->next;
        cx_cache_evict(cache, oldest);
    }
}

size_t cx_cache_retired(const struct graph_cache *cache)
{
    return (size_t)__builtin_popcount(cache->runtime->device->lists_taken) - cache->updated;
}

bool cx_cache_has_room(const struct graph_cache *cache, size_t nodes)
{
    nodes += cx_cache_retired(cache) * (1 + UPDATE_NODES);
    return cache->batches.count < cache->capacity &&
           cache->batches.nodes + nodes <= GREATER(cache->capacity * NODES_PER_GRAPH, FEWEST_NODES);
}

void cx_cache_make_room(struct graph_cache *cache, size_t nodes)
{
    ASSERT(cache->capacity);
    while (!cx_cache_has_room(cache, nodes))
        cx_cache_shrink(cache, &cache->batches, cache->batches.count - 1);
}

void cx_cache_earn(struct graph_cache *cache, size_t operations)
{
    cache->credit = LESSER(cache->credit + operations, MAX_CREDIT);
}

static uint64_t price(const struct graph_cache *cache, size_t nodes)
{
    uint64_t usual = 200 + 50 * nodes;
    return cache->timelines->outranking[0] ? LESSER(URGENT_SURCHARGE * usual, MAX_CREDIT) : usual;
}

bool cx_cache_can_pay(const struct graph_cache *cache, size_t nodes)
{
    return cache->capacity && cache->credit >= price(cache, nodes);
}

void cx_cache_pay(struct graph_cache *cache, size_t nodes)
{
    cache->credit -= LESSER(price(cache, nodes), cache->credit);
}
