#include "batch/slots.h"

#include "fence/poll.h"
#include "fence/progress.h"
#include "runtime/stall.h"

/* Enough for the default cache, a default pool and 32 more. That takes 4 ms and 26 MiB. */
#define SLOTS_AHEAD 224
#define FEW_SLOTS 96
/* Left for what is not counted, and for graphs that cannot be done without. */
#define LAST_SLOTS 32
/* A new context has about twice this many free. */
#define FIRST_SLOTS 16

static size_t slots_used(const struct graph_cache *cache)
{
    return cache->count + cx_cache_retired(cache) + cache->timelines->open_count;
}

static bool has_slots(const struct graph_cache *cache, size_t count)
{
    return cache->timelines->open_count < 2 || slots_used(cache) + count <= cache->slots;
}

static void grow(struct graph_cache *cache)
{
    struct stall stall;
    cx_stall_begin(&stall, "to make room for more streams and graphs");
    cache->slots = slots_used(cache) + DEVICE(cache->runtime, reserve, SLOTS_AHEAD);
    cx_stall_end(&stall);
    /* The device is full, and trying again at once would not help. */
    if (!has_slots(cache, FEW_SLOTS))
        cache->slots = slots_used(cache) + SLOTS_AHEAD;
}

void cx_slots_top_up(struct graph_cache *cache)
{
    /* Without kernels there are no chains, and nothing to grow the table with. */
    if (has_slots(cache, FEW_SLOTS) || !cache->runtime->device->builtins[BUILTIN_COPY] ||
        !cx_timelines_are_idle(cache->timelines))
        return;
    cx_poll_hand_over_all(cache->timelines);
    grow(cache);
}

static void grow_if_short(struct drain *drain)
{
    struct graph_cache *cache = CONTAINER_OF(drain, struct graph_cache, slots_drain);
    if (!has_slots(cache, FEW_SLOTS))
        grow(cache);
}

bool cx_slots_can_spare(struct graph_cache *cache)
{
    if (has_slots(cache, LAST_SLOTS))
        return true;
    cx_drain_ask(&cache->slots_drain, cache->timelines, grow_if_short);
    return false;
}

void cx_slots_expect_stream(struct graph_cache *cache)
{
    if (slots_used(cache) >= GREATER(cache->slots, FIRST_SLOTS))
        cx_poll_hand_over_all(cache->timelines);
}
