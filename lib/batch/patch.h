/* One chain: building it, and patching a run into it for each launch. */
#ifndef CX_BATCH_PATCH_H
#define CX_BATCH_PATCH_H

#include "batch/cache.h"
#include "batch/update.h"

struct chain {
    struct cached_graph cached;
    struct device_chain *device;
    struct updates *updates; /* NULL unless an update kernel comes before the links */
    size_t length;
    size_t offset;                /* of the run that it was built for */
    uint64_t entries;             /* that its arguments and its child graphs take */
    bool uploaded;                /* no node has been unfit since its last launch */
    unsigned urgency;             /* of its last timeline */
    uint32_t misfits;             /* chain.c: launches that the other kind would have suited */
    bool stays_plain;             /* chain.c: it is never to get an update kernel */
    struct device_launch links[]; /* what the device's chain holds now; the arguments follow */
};

/* What a launch has changed, in nodes. */
struct patches {
    size_t changed;
    size_t unfit; /* of those: with a new shape, or no room in the update kernel */
};

static inline bool node_is_launch(const struct device_launch *node)
{
    return !node->kernel->graph && !node->kernel->builtin;
}

/* What a graph's first launch takes of the driver's queues. */
uint64_t cx_patch_upload_entries(size_t nodes);

/* With a spare `list` it gets an update kernel. The caller completes `cached`. */
cuexec_status cx_patch_build(cuexec_runtime *, const struct device_launch *const *, size_t length,
                             struct update_list *list, struct chain **);
/* Releases all but the chain's own memory. */
void cx_patch_release(cuexec_runtime *, struct chain *);

/* `fence` is the arguments of the last node if that is a fence kernel, and else NULL. After a
 * failure the chain may be gone. */
bool cx_patch_launch(struct graph_cache *, struct timeline *, struct chain *,
                     const struct device_launch *const *, struct fence_args *fence,
                     struct patches *);

#endif
