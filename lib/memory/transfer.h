/* Copies in which the host may have to take part. */
#ifndef CX_MEMORY_TRANSFER_H
#define CX_MEMORY_TRANSFER_H

#include "memory/route.h"
#include "ops/sync.h"

enum transfer_mode {
    TRANSFER_BORROWING,
    TRANSFER_SNAPSHOT, /* the source is the program's memory, and is copied at once */
    TRANSFER_PLAIN,    /* either side may be any memory, and nobody waits for its future */
};

/* Returns one to submit, for a route that has been checked, or NULL. */
struct sync *cx_transfer_new(cuexec_stream *, const struct route *, enum transfer_mode);

/* The functions of its kind. */
void cx_transfer_arrived(struct op *);
enum op_result cx_transfer_issue(cuexec_stream *, struct op *);
const struct device_launch *cx_transfer_as_node(struct op *);
void cx_transfer_passed(struct op *, const struct error *fault);
void cx_transfer_complete(cuexec_stream *, struct op *);

#define TRANSFER_KIND                                                                         \
    .arrived = cx_transfer_arrived, .issue = cx_transfer_issue, .passed = cx_transfer_passed, \
    .on_host = true, .ends_graph = END_COPY

#endif
