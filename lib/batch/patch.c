#include "batch/patch.h"

#include "base/log.h"
#include "fence/budget.h"

#include <stdlib.h>
#include <string.h>

uint64_t cx_patch_upload_entries(size_t nodes)
{
    return 1 + nodes / KERNELS_PER_ENTRY;
}

static void copy_link(struct device_launch *link, const struct device_launch *launch)
{
    link->shape = launch->shape;
    memcpy(link->args, launch->args, launch->kernel->args_size);
}

static cuexec_status build_on_device(cuexec_runtime *runtime, struct chain *chain,
                                     const struct device_launch *const *launches)
{
    if (!chain->updates)
        return DEVICE(runtime, chain_new, launches, chain->length, &chain->device);
    /* A fence's value depends on what the driver has patched, so it must not be one more. */
    const struct device_launch *last = launches[chain->length - 1];
    if (last->kernel == runtime->device->builtins[BUILTIN_FENCE])
        cx_updates_cover(chain->updates, chain->length - 1, NULL, last);
    struct device_launch update = cx_updates_launch(chain->updates, runtime->device);
    const struct device_launch *all[CHAIN_MAX + 2] = {&update};
    for (size_t i = 0; i < chain->length; i++)
        all[1 + i] = launches[i];
    return DEVICE(runtime, chain_new, all, 1 + chain->length, &chain->device);
}

cuexec_status cx_patch_build(cuexec_runtime *runtime, const struct device_launch *const *launches,
                             size_t length, struct update_list *list, struct chain **out)
{
    size_t args_size = 0;
    for (size_t i = 0; i < length; i++)
        args_size += launches[i]->kernel->args_size;
    struct chain *chain = malloc(sizeof *chain + length * sizeof *chain->links + args_size);
    if (!chain)
        return CUEXEC_E_NO_MEMORY;
    *chain = (struct chain){.updates = list ? cx_updates_new(list) : NULL,
                            .length = length,
                            .entries = args_size / BYTES_PER_ENTRY};
    cuexec_status status = list && !chain->updates
                               ? cx_refuse_in("building a chain", CUEXEC_E_NO_MEMORY)
                               : build_on_device(runtime, chain, launches);
    if (status != CUEXEC_OK) {
        cx_log(CUEXEC_LOG_DEBUG, "no chain of %zu: %s", length, cuexec_last_message());
        free(chain->updates);
        free(chain);
        return status;
    }
    unsigned char *args = (unsigned char *)&chain->links[length];
    for (size_t i = 0; i < length; i++) {
        const struct device_launch *launch = launches[i];
        chain->links[i] = (struct device_launch){.kernel = launch->kernel, .args = args};
        copy_link(&chain->links[i], launch);
        args += launch->kernel->args_size;
        chain->entries += launch->kernel->graph ? launch->kernel->graph->entries : 0;
    }
    cx_log(CUEXEC_LOG_DEBUG, "built a chain of %zu that starts with %s%s", length,
           launches[0]->kernel->name, list ? ", behind an update kernel" : "");
    *out = chain;
    return CUEXEC_OK;
}

void cx_patch_release(cuexec_runtime *runtime, struct chain *chain)
{
    DEVICE(runtime, chain_free, chain->device);
    free(chain->updates);
}

static bool patch(cuexec_runtime *runtime, struct chain *chain, size_t index,
                  const struct device_launch *launch, struct patches *patches)
{
    struct device_launch *link = &chain->links[index];
    struct updates *updates = chain->updates;
    bool same_shape = !memcmp(&link->shape, &launch->shape, sizeof link->shape);
    if (same_shape && !memcmp(link->args, launch->args, link->kernel->args_size))
        return true;
    bool fits = same_shape && (!updates || cx_updates_cover(updates, index, link, launch));
    if (!(updates && fits) &&
        DEVICE(runtime, chain_patch, chain->device, index + (updates != NULL), launch) != CUEXEC_OK)
        return false;
    copy_link(link, launch);
    chain->uploaded &= fits;
    patches->changed++;
    patches->unfit += !fits;
    return true;
}

/* With an update kernel, a patch by the driver or another priority has the whole graph uploaded.
 * Only the device knows a handle's true priority, so this is an estimate for the budget. */
static uint64_t entries_of(const struct chain *chain, const struct timeline *timeline,
                           const struct patches *patches)
{
    bool upload = chain->updates && (!chain->uploaded || chain->urgency != timeline->urgency ||
                                     (timeline->wrapped && !was_last_on(&chain->cached, timeline)));
    bool whole = upload || !chain->cached.last_word;
    return cx_patch_upload_entries(whole ? chain->cached.nodes : patches->unfit) + upload +
           chain->entries;
}

bool cx_patch_launch(struct graph_cache *cache, struct timeline *timeline, struct chain *chain,
                     const struct device_launch *const *run, struct fence_args *fence,
                     struct patches *patches)
{
    cuexec_runtime *runtime = cache->runtime;
    size_t count = chain->length - (fence != NULL);
    ASSERT(!chain->updates || !is_in_flight(&chain->cached));
    *patches = (struct patches){0};
    if (chain->updates)
        cx_updates_prefetch(chain->updates);
    for (size_t i = 0; i < count; i++)
        if (!patch(runtime, chain, i, run[i], patches))
            return false;
    void *native = cx_timeline_enqueue(timeline);
    uint64_t entries = entries_of(chain, timeline, patches);
    if (fence) {
        fence->value = timeline->position + entries;
        if (!patch(runtime, chain, count, run[count], patches))
            return false;
    }
    if (chain->updates)
        cx_updates_fill(chain->updates, chain->links);
    if (DEVICE(runtime, chain_launch, native, chain->device) != CUEXEC_OK) {
        cx_cache_evict(cache, &chain->cached);
        return false;
    }
    chain->uploaded = true;
    chain->urgency = timeline->urgency;
    cx_timeline_count(timeline, entries);
    if (fence)
        cx_timeline_fenced_by_kernel(timeline);
    cx_cache_launched(cache, &chain->cached, timeline);
    for (size_t i = 0; i < count; i++)
        if (node_is_launch(run[i]))
            cx_timeline_note(timeline, run[i]->kernel);
    return true;
}
