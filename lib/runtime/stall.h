/* Naming the cause when the owner waits for running kernels, though the program has not asked for
 * that. The library cannot see kernels outside the runtime, so such a wait may be long. */
#ifndef CX_RUNTIME_STALL_H
#define CX_RUNTIME_STALL_H

#include "base/helper.h"
#include "base/wait_group.h"

struct stall {
    struct job job;
    const char *purpose;
    _Atomic uint64_t over;
    struct wait_group watching;
};

/* These go around the call that may wait. If it takes long, a helper logs a warning that ends in
 * `purpose`, such as "to load a kernel". */
void cx_stall_begin(struct stall *, const char *purpose);
void cx_stall_end(struct stall *);

#endif
