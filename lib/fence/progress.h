/* How far all of a runtime's timelines have got. Some driver calls wait for every running kernel,
 * and the owner asks this first. */
#ifndef CX_FENCE_PROGRESS_H
#define CX_FENCE_PROGRESS_H

#include "fence/timeline.h"

/* Whether none has work of the library's in flight, besides allocations and frees. */
bool cx_timelines_are_idle(struct timelines *);

/* Finds a moment for such a call. All zeros at first. */
struct drain {
    struct timelines *all;
    void (*drained)(struct drain *);
    struct timer timer;
    uint64_t backoff, next_try;
};

/* Soon, between turns, the owner pauses for the work on all handles to end, and if it does, calls
 * `drained`. Otherwise it takes a later call to try again, and calls that come too soon are
 * ignored. Of a wrapped handle, only the library's own work is sure to have ended. */
void cx_drain_ask(struct drain *, struct timelines *, void (*drained)(struct drain *));

#endif
