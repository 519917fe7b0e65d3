/* A *chain* is a cached graph of nodes in a row. A run of operations is patched into one, and goes
 * out in one driver call. All of this is for the owner thread.
 *
 * A chain serves one sequence of kernels. Patching in another kernel would be slower, makes the
 * driver upload the graph again, and is not always faithful. Even a chain of one kernel is cheaper
 * to launch than the kernel itself, so a run that never repeats as a whole still gains.
 */
#ifndef CX_BATCH_CHAIN_H
#define CX_BATCH_CHAIN_H

#include "batch/cache.h"
#include "batch/sightings.h"
#include "batch/update_loader.h"

struct chains {
    struct graph_cache *cache;
    uint64_t attempts;            /* to launch one, which serve as a clock */
    uint64_t paused_until, pause; /* in attempts: after the device has run out of memory */
    struct drain update_drain;
    struct sightings sightings;
};

/* Operations that could go out as one chain. */
struct node_run {
    const struct device_launch *nodes[CHAIN_MAX + 1];
    size_t count;
    size_t offset; /* nodes before it in its request */
    bool whole;    /* where it ends is no matter of timing */
    bool crowded;  /* several streams are taking turns */
    bool fenced;   /* a fence will follow the last */
};

/* Launches a prefix of the run as a chain, and sets `*count` to its length. Otherwise it returns
 * false, and `*count` is how many operations should go out singly before the next try. The caller
 * keeps a `last_attempt` for each timeline. */
bool cx_chain_launch(struct chains *, struct timeline *, uint64_t *last_attempt, struct node_run *,
                     size_t *count);

/* Launches all of those nodes as one chain, or returns false. */
bool cx_chain_launch_whole(struct chains *, struct timeline *,
                           const struct device_launch *const *nodes, size_t count);

/* How many of them launch a kernel of the program's. */
size_t cx_chain_count_launches(const struct device_launch *const *nodes, size_t count);

/* A captured graph as a node of chains. */
struct graph_node {
    struct device_kernel kernel;
    struct device_launch launch;
};

/* Returns the node for the graph, or NULL if that must run by itself. */
const struct device_launch *cx_graph_node_init(struct graph_node *, struct device_graph *);

/* Evicts the chains that hold the kernel, which may be such a node's. */
void cx_chains_forget(struct graph_cache *, const struct device_kernel *);

#endif
