#include "future/combine.h"

#include <cuexec/async.h>
#include <stdlib.h>

#define NO_WINNER SIZE_MAX

struct member {
    struct listener input;
    struct group *group;
};

/* when_all and when_any. Each member that may yet be notified has a weak reference to it. */
struct group {
    cuexec_future future;
    /* What must happen before it finishes. Attaching the members is one such step, so that none is
     * withdrawn before it was attached. */
    atomic_size_t steps;
    atomic_size_t winner;
    size_t *winner_out;
    size_t count;
    struct member members[];
};

static struct group *group_of(cuexec_future *future)
{
    return CONTAINER_OF(future, struct group, future);
}

static void group_retire(cuexec_future *future)
{
    struct group *group = group_of(future);
    for (size_t i = 0; i < group->count; i++)
        cx_future_release_weak(group->members[i].input.future);
    cx_future_release_weak(future);
}

static size_t count_needy(const struct group *group)
{
    size_t needy = 0;
    for (size_t i = 0; i < group->count; i++)
        needy += cx_future_needs_this_thread(group->members[i].input.future);
    return needy;
}

static bool all_needs(cuexec_future *future)
{
    return count_needy(group_of(future)) > 0;
}

static bool any_needs(cuexec_future *future)
{
    return count_needy(group_of(future)) == group_of(future)->count;
}

static const struct future_class all_class = {"a when_all", PHASE_PENDING, .needs = all_needs,
                                              .retire = group_retire};
static const struct future_class any_class = {"a when_any", PHASE_PENDING, .needs = any_needs,
                                              .retire = group_retire};

static const struct error *first_failure(const struct group *group)
{
    const struct error *first = NULL;
    for (size_t i = 0; i < group->count; i++) {
        const struct error *error = &group->members[i].input.future->error;
        if (error_is_unsynced(error))
            return error;
        if (!first && error->status != CUEXEC_OK)
            first = error;
    }
    return first;
}

static const struct error *pick_winner(struct group *group)
{
    for (size_t i = 0; i < group->count; i++) {
        if (cx_future_unlisten(&group->members[i].input)) {
            cx_future_release(group->members[i].input.future);
            cx_future_release_weak(&group->future);
        }
    }
    size_t winner = atomic_load(&group->winner);
    if (group->winner_out)
        *group->winner_out = winner;
    return &group->members[winner].input.future->error;
}

static void step(struct group *group)
{
    if (!refs_drop(&group->steps))
        return;
    const struct error *error =
        group->future.class == &any_class ? pick_winner(group) : first_failure(group);
    cx_future_finish(&group->future, error ? cx_error_copy(error) : NO_ERROR);
}

static void member_ready(struct listener *input)
{
    struct member *member = CONTAINER_OF(input, struct member, input);
    struct group *group = member->group;
    size_t nobody = NO_WINNER;
    cx_future_release(input->future);
    if (group->future.class == &all_class ||
        atomic_compare_exchange_strong(&group->winner, &nobody, (size_t)(member - group->members)))
        step(group);
    cx_future_release_weak(&group->future);
}

/* Returns NULL if memory has run out. */
static cuexec_future *group_new(const struct future_class *class, cuexec_future *const *futures,
                                size_t count, size_t *winner_out)
{
    struct group *group =
        cx_future_new(class, sizeof *group + count * sizeof(struct member), false);
    if (!group)
        return NULL;
    atomic_init(&group->steps, 1 + (class == &any_class ? 1 : count));
    atomic_init(&group->winner, NO_WINNER);
    group->winner_out = winner_out;
    group->count = count;
    if (count) {
        group->future.waiting = futures[0]->waiting;
        group->future.urgent = futures[0]->urgent;
    }
    for (size_t i = 0; i < count; i++) {
        group->members[i].group = group;
        input_init(&group->members[i].input, futures[i], member_ready);
        cx_future_retain_weak(&group->future);
        cx_future_listen(&group->members[i].input);
    }
    step(group);
    return &group->future;
}

static cuexec_future *combine(const char *call, const struct future_class *class,
                              cuexec_future *const *futures, size_t count, size_t *winner_out)
{
    cuexec_status status = CUEXEC_OK;
    if (count > MAX_WEAK_REFS || (!count && class == &any_class))
        status = cx_refuse(CUEXEC_E_INVALID, "%s: cannot wait for %zu futures", call, count);
    else if (count && !futures)
        status = cx_refuse_null(call, "futures");
    for (size_t i = 0; i < count && status == CUEXEC_OK; i++)
        status = cx_future_check(call, futures[i]);
    if (status != CUEXEC_OK)
        return cx_future_failed();
    cuexec_future *future = group_new(class, futures, count, winner_out);
    if (future)
        return future;
    /* The inputs may be syncs, and the caller must not take them for finished. */
    return cx_future_not_synced();
}

cuexec_future *cuexec_future_when_all(cuexec_future *const *futures, size_t count)
{
    return combine(__func__, &all_class, futures, count, NULL);
}

cuexec_future *cuexec_future_when_any(cuexec_future *const *futures, size_t count, size_t *first)
{
    return combine(__func__, &any_class, futures, count, first);
}

bool cx_bundle_reserve(struct bundle *bundle)
{
    if (bundle->count < bundle->capacity)
        return true;
    size_t capacity = 2 * bundle->capacity + 8;
    cuexec_future **grown = realloc(bundle->futures, capacity * sizeof(cuexec_future *));
    if (!grown) {
        bundle->incomplete = true;
        return false;
    }
    bundle->futures = grown;
    bundle->capacity = capacity;
    return true;
}

void cx_bundle_add(struct bundle *bundle, cuexec_future *future)
{
    if (cx_bundle_reserve(bundle))
        bundle->futures[bundle->count++] = future;
    else
        cx_future_release(future);
}

cuexec_future *cx_bundle_close(struct bundle *bundle)
{
    cuexec_future *all =
        bundle->incomplete ? NULL : group_new(&all_class, bundle->futures, bundle->count, NULL);
    for (size_t i = 0; i < bundle->count; i++)
        cx_future_release(bundle->futures[i]);
    free(bundle->futures);
    return all ? all : cx_future_not_synced();
}

static struct relay *relay_of(cuexec_future *future)
{
    return CONTAINER_OF(future, struct relay, future);
}

bool cx_relay_needs(cuexec_future *future)
{
    struct relay *relay = relay_of(future);
    return atomic_load(&relay->connected) && cx_future_needs_this_thread(relay->input.future);
}

void cx_relay_retire(cuexec_future *future)
{
    if (atomic_load(&relay_of(future)->connected))
        cx_future_release_weak(relay_of(future)->input.future);
    cx_future_release_weak(future);
}

void *cx_relay_new(const struct future_class *class, size_t size,
                   void (*arrived)(struct relay *, struct error))
{
    struct relay *relay = cx_future_new(class, size, false);
    if (relay) {
        atomic_init(&relay->connected, false);
        relay->arrived = arrived;
    }
    return relay;
}

static void relay_input_ready(struct listener *input)
{
    struct relay *relay = CONTAINER_OF(input, struct relay, input);
    struct error error = cx_error_copy(&input->future->error);
    cx_future_release(input->future);
    if (relay->arrived)
        relay->arrived(relay, error);
    else
        cx_future_finish(&relay->future, error);
}

void cx_relay_connect(struct relay *relay, cuexec_future *input)
{
    input_init(&relay->input, input, relay_input_ready);
    cx_future_release(input);
    atomic_store(&relay->connected, true);
    cx_future_listen(&relay->input);
}
