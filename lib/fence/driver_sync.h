/* The driver does not count a fence as a synchronization. Without one it keeps what kernels have
 * printed, its pools keep what closures have freed, and a fault goes unreported. One for each fence
 * would cost too much, so the owner makes up for them every few milliseconds, until every fence has
 * passed. All of this is for the owner thread. */
#ifndef CX_FENCE_DRIVER_SYNC_H
#define CX_FENCE_DRIVER_SYNC_H

#include "fence/timeline.h"

/* The timeline has a new fence. */
void cx_driver_sync_soon(struct timeline *);
/* Synchronizes it if closures have had its handle and it has finished, and it is overdue. */
void cx_driver_sync_if_overdue(struct timeline *);
/* It is about to close. */
void cx_driver_sync_last(struct timeline *);

#endif
