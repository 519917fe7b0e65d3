#include "batch/chain.h"

#include "batch/patch.h"
#include "batch/slots.h"
#include "fence/budget.h"

/* Building a chain costs as much as a few uses save, so a sequence must first be seen to repeat. */
#define MISSES_TO_BUILD 3
#define MISSES_AFTER_REFUSAL 1000
/* A build that finds the device's memory full takes as long as hundreds of launches. */
#define FIRST_PAUSE 4096
#define LONGEST_PAUSE (1 << 20)
/* Moving a chain to another stream can cost the driver 6 us, and one that has left the CPU's caches
 * 10. So a stream keeps a chain of its own if it comes back within this many launches. */
#define WARM_LAUNCHES 20
/* Where a request repeats a sequence, as a model's layers do, few arguments differ from those at
 * the same place last time. So each place up to here gets its own chain, while this many nodes are
 * left in the cache. */
#define LAST_OWN_OFFSET 512
#define NODES_KEPT_FREE 896
#define ANY_OFFSET SIZE_MAX
/* An update kernel delays its chain by about as long as this many patches take. It also slows every
 * node, so at least half of them must change. */
#define FEWEST_UPDATES 8
/* Launches after which a chain is built again, with an update kernel or without. */
#define MISFITS_TO_REBUILD 32
/* A chain with an update kernel outlasts its eviction, so such chains get only a share of the
 * cache's size. */
#define GRAPHS_PER_LIST 8

struct run {
    const struct device_launch *const *launches;
    size_t length;
    uint64_t key;
    size_t offset;
};

size_t cx_chain_count_launches(const struct device_launch *const *nodes, size_t count)
{
    size_t launches = 0;
    for (size_t i = 0; i < count; i++)
        launches += node_is_launch(nodes[i]);
    return launches;
}

static struct chain *chain_of(const struct cached_graph *cached)
{
    return cached ? CONTAINER_OF(cached, struct chain, cached) : NULL;
}

static bool has_kernels(const struct cached_graph *cached, const void *wanted)
{
    const struct run *run = wanted;
    if (chain_of(cached)->length != run->length ||
        (run->offset != ANY_OFFSET && chain_of(cached)->offset != run->offset))
        return false;
    for (size_t i = 0; i < run->length; i++)
        if (chain_of(cached)->links[i].kernel != run->launches[i]->kernel ||
            chain_of(cached)->links[i].shape.flags != run->launches[i]->shape.flags)
            return false;
    return true;
}

static void release_chain(struct cached_graph *cached, struct graph_cache *cache)
{
    cx_patch_release(cache->runtime, chain_of(cached));
}

static const struct cached_class chain_class = {has_kernels, release_chain};

/* What the driver will make of it. */
static size_t count_nodes(const struct run *run)
{
    size_t nodes = 0;
    for (size_t i = 0; i < run->length; i++) {
        const struct device_graph *graph = run->launches[i]->kernel->graph;
        nodes += graph ? graph->kernels + graph->entries : 1;
    }
    return nodes;
}

static bool may_build(struct chains *chains, struct timeline *timeline, size_t nodes)
{
    return chains->attempts >= chains->paused_until &&
           cx_budget_can_spare(timeline, cx_patch_upload_entries(nodes)) &&
           cx_slots_can_spare(chains->cache);
}

/* The chain is not yet in the cache. */
static cuexec_status build(struct chains *chains, const struct run *run, struct update_list *list,
                           struct chain **out)
{
    cuexec_status status =
        cx_patch_build(chains->cache->runtime, run->launches, run->length, list, out);
    if (status == CUEXEC_E_NO_MEMORY) {
        chains->pause = LESSER(GREATER(2 * chains->pause, FIRST_PAUSE), LONGEST_PAUSE);
        chains->paused_until = chains->attempts + chains->pause;
    }
    if (status != CUEXEC_OK)
        return status;
    chains->pause = 0;
    (*out)->cached =
        (struct cached_graph){&chain_class, run->key, .nodes = count_nodes(run) + (list != NULL),
                              .updated = list != NULL};
    (*out)->offset = run->offset;
    /* A child graph may hold a communicator, which must go when the chain is evicted. */
    for (size_t i = 0; i < run->length; i++)
        (*out)->stays_plain |= run->launches[i]->kernel->graph != NULL;
    return CUEXEC_OK;
}

/* Counts a miss of `key`, and adds a chain if that has become worth it. */
static struct chain *miss(struct chains *chains, struct timeline *timeline, const struct run *run,
                          uint64_t key)
{
    struct graph_cache *cache = chains->cache;
    struct sighting *sighting = sighting_of(&chains->sightings, key);
    if (sighting->misses < MISSES_TO_BUILD && ++sighting->misses < MISSES_TO_BUILD)
        return NULL;
    size_t nodes = count_nodes(run);
    bool full = !cx_cache_has_room(cache, nodes);
    if ((full && !cx_cache_can_pay(cache, nodes)) || !may_build(chains, timeline, nodes))
        return NULL;
    if (full)
        cx_cache_pay(cache, nodes);
    cx_cache_make_room(cache, nodes);

    struct chain *chain = NULL;
    if (build(chains, run, NULL, &chain) == CUEXEC_E_NO_MEMORY)
        return NULL;
    sighting->misses = chain ? 0 : -MISSES_AFTER_REFUSAL;
    if (chain)
        cx_cache_add(cache, &cache->batches, &chain->cached);
    return chain;
}

static struct update_list *spare_list(struct chains *chains)
{
    struct graph_cache *cache = chains->cache;
    size_t most = cache->capacity / GRAPHS_PER_LIST;
    if (most)
        cx_update_loader_ask(&chains->update_drain, cache->timelines);
    return cx_updates_spare_list(cache->runtime->device, most);
}

/* Replaces the chain with one of the other kind, if that has come to serve better. */
static struct chain *refit(struct chains *chains, struct timeline *timeline, const struct run *run,
                           struct chain *chain)
{
    struct graph_cache *cache = chains->cache;
    size_t nodes = chain->cached.nodes + 1;
    if (chain->misfits < MISFITS_TO_REBUILD)
        return chain;
    chain->misfits = 0;
    struct update_list *list = chain->updates ? NULL : spare_list(chains);
    if (!(chain->updates || list) || !cx_cache_can_pay(cache, nodes) ||
        !may_build(chains, timeline, nodes))
        return chain;
    cx_cache_pay(cache, nodes);
    struct chain *other = NULL;
    /* Lists are few, so a chain has one try. */
    chain->stays_plain = true;
    if (build(chains, run, list, &other) != CUEXEC_OK)
        return chain;
    other->offset = chain->offset;
    other->stays_plain = true;
    cx_cache_evict(cache, &chain->cached);
    cx_cache_make_room(cache, other->cached.nodes);
    cx_cache_add(cache, &cache->batches, &other->cached);
    return other;
}

static struct chain *find(struct graph_cache *cache, const struct timeline *timeline,
                          struct run run, size_t offset, bool prefers_own)
{
    run.offset = offset;
    return chain_of(cx_cache_find(cache, &chain_class, run.key, &run, timeline, prefers_own));
}

static struct chain *find_or_build(struct chains *chains, struct timeline *timeline,
                                   const struct run *run, bool prefers_own)
{
    struct graph_cache *cache = chains->cache;
    bool placed = prefers_own && run->offset <= LAST_OWN_OFFSET;
    struct chain *found = placed ? find(cache, timeline, *run, run->offset, true) : NULL;
    if (found && was_last_on(&found->cached, timeline))
        return found;
    if (!found)
        found = find(cache, timeline, *run, ANY_OFFSET, prefers_own);
    /* With room in the cache a miss evicts nothing, so the chain that was found stays. */
    bool own = found && was_last_on(&found->cached, timeline);
    bool wants_copy = found && (own ? placed : prefers_own) &&
                      cx_cache_has_room(cache, found->cached.nodes + (own ? NODES_KEPT_FREE : 0));
    /* A copy for this place pays only if the place itself recurs. */
    uint64_t key = own ? cache_key(run->key, run->offset) : run->key;
    struct chain *built = !found || wants_copy ? miss(chains, timeline, run, key) : NULL;
    return built ? built : found;
}

/* An update kernel saves the owner's time, so it pays while the owner has other streams to serve.
 * Its chain cannot be launched again until it has ended, so it is for requests that are awaited. */
static bool launch(struct chains *chains, struct timeline *timeline, const struct run *run,
                   struct chain *chain, struct fence_args *fence, bool crowded)
{
    struct patches patches;
    chain = refit(chains, timeline, run, chain);
    bool could_gain = crowded && !chain->stays_plain && !is_in_flight(&chain->cached);
    if (!cx_patch_launch(chains->cache, timeline, chain, run->launches, fence, &patches))
        return false;
    size_t fewest = GREATER(FEWEST_UPDATES, chain->length / 2);
    if (chain->updates ? patches.unfit > 0
                       : could_gain && patches.changed >= fewest && !patches.unfit)
        chain->misfits++;
    else
        chain->misfits -= chain->misfits > 0;
    return true;
}

/* Where timing has ended a long run, it is cut to one of a few lengths. */
static size_t first_length(const struct node_run *run)
{
    return run->count > 16 && !run->whole ? run->count / 8 * 8 : run->count;
}

/* The greatest power of two below `length`, or 0. */
static size_t next_length(size_t length)
{
    size_t next = CHAIN_MAX;
    while (next >= length)
        next /= 2;
    return next;
}

static uint64_t key_with(uint64_t key, const struct device_launch *node)
{
    return cache_key(key, (uintptr_t)node->kernel + node->shape.flags);
}

/* A request's last copy. */
struct early_copy {
    struct device_launch launch;
    struct copy_args args;
};

/* A copy of one block that ends a request starts early too, which saves most of a microsecond. It
 * is resident while it waits. To bound such copies, it must come before a fence kernel, or be on a
 * runtime's only stream. */
static void start_last_copy_early(const struct timeline *timeline, struct node_run *run,
                                  bool with_fence, struct early_copy *early)
{
    const struct device_launch **last = &run->nodes[run->count - 1];
    if (run->count < 2 || !(with_fence || (run->fenced && timeline->all->open_count == 1)) ||
        (*last)->kernel != timeline->runtime->device->builtins[BUILTIN_COPY] ||
        (*last)->shape.grid.x > 1 || !node_is_launch(last[-1]))
        return;
    early->launch = **last;
    memcpy(&early->args, early->launch.args, sizeof early->args);
    early->args.waits = true;
    early->launch.args = (unsigned char *)&early->args;
    early->launch.shape.flags = LAUNCH_EARLY;
    *last = &early->launch;
}

bool cx_chain_launch(struct chains *chains, struct timeline *timeline, uint64_t *last_attempt,
                     struct node_run *run, size_t *count)
{
    struct fence_args args = {timeline->word.address, 0};
    struct device_launch fence = {timeline->runtime->device->builtins[BUILTIN_FENCE],
                                  CUEXEC_LAUNCH_OPTIONS_INIT, (unsigned char *)&args};
    fence.shape.flags = LAUNCH_EARLY;
    /* Behind a child graph it could not start early, and might starve on a full GPU. */
    bool with_fence = run->fenced && !run->nodes[run->count - 1]->kernel->graph &&
                      cx_timeline_takes_fence_kernel(timeline);
    run->nodes[run->count] = &fence;
    const struct device_launch *last = run->nodes[run->count - 1];
    struct early_copy early;
    start_last_copy_early(timeline, run, with_fence, &early);

    uint64_t keys[CHAIN_MAX + 1];
    keys[0] = 0;
    for (size_t i = 0; i < run->count; i++)
        keys[i + 1] = key_with(keys[i], run->nodes[i]);

    bool prefers_own = chains->attempts - *last_attempt <= WARM_LAUNCHES;
    *last_attempt = chains->attempts++;
    struct chain *chain = NULL;
    struct run prefix;
    for (size_t length = first_length(run); length && !chain; length = next_length(length)) {
        with_fence &= length == run->count;
        prefix =
            (struct run){run->nodes, length + with_fence,
                         with_fence ? key_with(keys[length], &fence) : keys[length], run->offset};
        chain = find_or_build(chains, timeline, &prefix, prefers_own);
    }
    *count = chain ? chain->length - with_fence : 1;
    cx_cache_earn(chains->cache, *count);
    bool launched =
        chain && launch(chains, timeline, &prefix, chain, with_fence ? &args : NULL, run->crowded);
    run->nodes[run->count - 1] = last;
    run->nodes[run->count] = NULL;
    return launched;
}

bool cx_chain_launch_whole(struct chains *chains, struct timeline *timeline,
                           const struct device_launch *const *nodes, size_t count)
{
    struct run run = {.launches = nodes, .length = count};
    for (size_t i = 0; i < count; i++)
        run.key = key_with(run.key, nodes[i]);
    chains->attempts++;
    struct chain *chain = find_or_build(chains, timeline, &run, false);
    cx_cache_earn(chains->cache, chain ? count : 0);
    return chain && launch(chains, timeline, &run, chain, NULL, true);
}

static bool holds_kernel(struct cached_graph *cached, const void *kernel)
{
    for (size_t i = 0; i < chain_of(cached)->length; i++)
        if (chain_of(cached)->links[i].kernel == kernel)
            return true;
    return false;
}

void cx_chains_forget(struct graph_cache *cache, const struct device_kernel *kernel)
{
    cx_cache_evict_if(cache, &chain_class, holds_kernel, kernel);
}

const struct device_launch *cx_graph_node_init(struct graph_node *node, struct device_graph *graph)
{
    static unsigned char no_args;
    size_t nodes = graph->kernels + graph->entries;
    node->kernel = (struct device_kernel){"a captured graph", .graph = graph};
    node->launch = (struct device_launch){&node->kernel, CUEXEC_LAUNCH_OPTIONS_INIT, &no_args};
    /* A longer one gains nothing from it. */
    return graph->plain && nodes && nodes <= CHAIN_MAX / 2 ? &node->launch : NULL;
}
