/* Counts for sequences that have no chain yet. The table has a fixed size, and forgets old ones. */
#ifndef CX_BATCH_SIGHTINGS_H
#define CX_BATCH_SIGHTINGS_H

#include <stdint.h>

#define SIGHTING_SETS 512

struct sighting {
    uint32_t tag;
    int32_t misses;
};

/* All zeros is empty. Each set holds two, the more recent first. With one, two lengths of the same
 * request could displace each other at every try, and neither would ever get its chain. */
struct sightings {
    struct sighting sets[SIGHTING_SETS][2];
};

/* Finds that key's, or adds one with no misses. It is valid until the next call. */
static inline struct sighting *sighting_of(struct sightings *sightings, uint64_t key)
{
    struct sighting *set = sightings->sets[(key >> 48) % SIGHTING_SETS];
    uint32_t tag = (uint32_t)(key >> 16);
    if (set[0].tag != tag) {
        struct sighting found = set[1].tag == tag ? set[1] : (struct sighting){tag, 0};
        set[1] = set[0];
        set[0] = found;
    }
    return set;
}

#endif
