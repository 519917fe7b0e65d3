/* Loading the update kernel. That takes 16 MiB of the device and waits for running kernels, so it
 * is put off until a chain would gain, and done at a moment when the runtime has none. All of this
 * is for the owner thread. */
#ifndef CX_BATCH_UPDATE_LOADER_H
#define CX_BATCH_UPDATE_LOADER_H

#include "fence/progress.h"

/* Has it loaded after a delay, if the streams then drain. Otherwise a later call tries again. */
void cx_update_loader_ask(struct drain *, struct timelines *);

#endif
