/* Having the GPU patch a chain. An update kernel runs first, and writes the words that change into
 * the arguments of the nodes behind it. It takes them from a list in host memory, so those nodes
 * cost no driver call.
 *
 * A word that has changed once is written at every launch. What a node runs with then never depends
 * on whether the driver has uploaded its own copy of the node again.
 */
#ifndef CX_BATCH_UPDATE_H
#define CX_BATCH_UPDATE_H

#include "device/device.h"

struct updates {
    struct update_args args;
    size_t count;                   /* as in the list */
    uint64_t covered[UPDATE_NODES]; /* a bit for each word of a node's arguments that has a place */
};

/* One of the device's first `most` lists that is not taken, or NULL. */
struct update_list *cx_updates_spare_list(const struct device *, size_t most);
/* Empties such a list. Returns memory for free(), or NULL. */
struct updates *cx_updates_new(struct update_list *);

struct device_launch cx_updates_launch(struct updates *, const struct device *);

/* Gives a place to each word in which the arguments of two launches of node `index` differ, or with
 * no `before` to all. Returns false if there is no room, and the driver must patch that node. */
bool cx_updates_cover(struct updates *, size_t index, const struct device_launch *before,
                      const struct device_launch *after);

/* The device's reads take the list out of the CPU's cache. This starts to get it back. */
void cx_updates_prefetch(const struct updates *);
/* Takes the value of each place from the chain's nodes. */
void cx_updates_fill(struct updates *, const struct device_launch *nodes);

#endif
