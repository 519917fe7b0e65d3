/* The driver has a table with a slot for each stream and each graph, and growing it waits for all
 * running kernels. With one stream that holds up nobody else. With several, the table is grown in
 * advance while nothing is running, and no chain is built without a slot. All of this is for the
 * owner thread. */
#ifndef CX_BATCH_SLOTS_H
#define CX_BATCH_SLOTS_H

#include "batch/cache.h"

/* Whether a graph can be built that is not strictly needed. If not, it asks for a drain. */
bool cx_slots_can_spare(struct graph_cache *);
/* Grows the table now if few slots are left and nothing is running. */
void cx_slots_top_up(struct graph_cache *);
/* A stream is about to be made. If that may wait for running kernels, syncs must not. */
void cx_slots_expect_stream(struct graph_cache *);

#endif
