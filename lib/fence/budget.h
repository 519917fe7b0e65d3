/* A timeline's share of the driver's queues. The driver blocks its caller when a queue is full, and
 * a blocked owner thread would stop every stream. All of this is for the owner thread. */
#ifndef CX_FENCE_BUDGET_H
#define CX_FENCE_BUDGET_H

#include "fence/timeline.h"

/* A launch, a copy or a graph of kernels takes one entry of a queue. The queue's bytes run out too,
 * at about 4 KiB for each entry. */
#define BYTES_PER_ENTRY 2048
/* A kernel of a graph takes about 600 of them when it is first launched, and with each new shape.
 */
#define KERNELS_PER_ENTRY 4

/* Whether the timeline may issue more. */
bool cx_budget_has_room(struct timeline *);
/* Whether it can afford `entries` that are not strictly needed, such as those of a new graph. */
bool cx_budget_can_spare(struct timeline *, uint64_t entries);
/* Whether the queues are so full that work which may be stuck had better wait on the host. */
bool cx_budget_is_spent(struct timeline *);
/* Whether the driver is about to block on this timeline alone. */
bool cx_budget_is_overdrawn(struct timeline *);

/* For a timeline that has no room: has the watcher call `reached` when it has some again. Returns
 * false where cx_timeline_require_fence() does. */
bool cx_budget_watch(struct timeline *, struct fence_callback *,
                     bool (*reached)(struct fence_callback *, const struct error *fault));

#endif
