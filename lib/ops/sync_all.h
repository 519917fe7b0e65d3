/* One synchronize-future for many streams. */
#ifndef CX_OPS_SYNC_ALL_H
#define CX_OPS_SYNC_ALL_H

#include "runtime/runtime.h"

/* Covers the streams of that sync set, or with 0 all streams and the runtime's tracked work. */
cuexec_future *cx_sync_all(const char *call, cuexec_runtime *, uint64_t sync_set, bool urgent);

#endif
