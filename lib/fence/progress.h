/* How far all of a runtime's timelines have got. Some driver calls wait for every running kernel,
 * and the owner asks this first. */
#ifndef CX_FENCE_PROGRESS_H
#define CX_FENCE_PROGRESS_H

#include "fence/timeline.h"

/* Whether none has work of the library's in flight, besides allocations and frees. */
bool cx_timelines_are_idle(struct timelines *);
/* Whether each has finished all that it had in flight at the last call. */
bool cx_timelines_have_moved(struct timelines *);
/* Between turns: waits up to `ns` for all work on their handles to end, and returns whether it has.
 * It returns false if one is wrapped, since that handle may be gone. */
bool cx_timelines_drain(struct timelines *, uint64_t ns);

#endif
