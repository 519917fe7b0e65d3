#include "batch/update.h"

#include "base/common.h"

#include <stdlib.h>

#define WORD sizeof(uint64_t)
#define LARGEST_ARGS (64 * WORD)

struct update_list *cx_updates_spare_list(const struct device *device, size_t most)
{
    for (size_t i = 0; device->builtins[BUILTIN_UPDATE] && i < LESSER(most, UPDATE_LISTS); i++)
        if (!(device->lists_taken >> i & 1))
            return &device->update_lists[i];
    return NULL;
}

struct updates *cx_updates_new(struct update_list *list)
{
    struct updates *updates = calloc(1, sizeof *updates);
    if (updates)
        updates->args.list = memset(list, 0, sizeof *list);
    return updates;
}

struct device_launch cx_updates_launch(struct updates *updates, const struct device *device)
{
    struct device_launch launch = {device->builtins[BUILTIN_UPDATE], CUEXEC_LAUNCH_OPTIONS_INIT,
                                   (unsigned char *)&updates->args};
    launch.shape.grid.x = UPDATE_PLACES / UPDATE_THREADS;
    launch.shape.block.x = UPDATE_THREADS;
    return launch;
}

bool cx_updates_cover(struct updates *updates, size_t index, const struct device_launch *before,
                      const struct device_launch *after)
{
    struct update_list *list = updates->args.list;
    size_t end = after->kernel->args_size;
    if (end > LARGEST_ARGS)
        return false;
    for (size_t offset = 0; offset < end; offset += WORD) {
        uint64_t bit = UINT64_C(1) << offset / WORD;
        size_t size = LESSER(end - offset, WORD);
        if (updates->covered[index] & bit ||
            (before && !memcmp(before->args + offset, after->args + offset, size)))
            continue;
        if (list->count == UPDATE_PLACES)
            return false;
        list->places[list->count++] =
            (struct update_place){(uint16_t)offset, (uint8_t)size, (uint8_t)index};
        updates->count = list->count;
        updates->covered[index] |= bit;
    }
    return true;
}

void cx_updates_prefetch(const struct updates *updates)
{
    const struct update_list *list = updates->args.list;
    for (size_t i = 0; i < updates->count; i += CACHE_LINE / WORD) {
        __builtin_prefetch(&list->values[i], 1);
        __builtin_prefetch(&list->places[i]);
    }
}

void cx_updates_fill(struct updates *updates, const struct device_launch *nodes)
{
    struct update_list *list = updates->args.list;
    for (size_t i = 0; i < updates->count; i++) {
        struct update_place place = list->places[i];
        const unsigned char *value = nodes[place.node].args + place.offset;
        /* A copy of unknown size costs many times as much. */
        if (place.size == WORD)
            memcpy(&list->values[i], value, WORD);
        else
            for (size_t byte = 0; byte < place.size; byte++)
                ((unsigned char *)&list->values[i])[byte] = value[byte];
    }
}
