/* Fences that are events.
 *
 * An event blocks no hardware queue, but only the owner may ask for it. So the owner polls it, and
 * writes the word itself. The device is made to write it too once that blocks nothing more: before
 * further work, which waits in the queue just as long. That also happens before a plain closure,
 * which may keep the owner from polling for any time. All of this is for the owner thread.
 */
#ifndef CX_FENCE_POLL_H
#define CX_FENCE_POLL_H

#include "fence/timeline.h"

/* The event for the timeline's next fence, or NULL if the device should write that. */
void *cx_poll_event(struct timeline *);
/* That event has been recorded for the last fence. */
void cx_poll_start(struct timeline *);
void cx_poll_stop(struct timeline *);
/* Looks at its event, if it has one, without waiting for the timer. */
void cx_poll_now(struct timeline *);

/* Has the device write the last fence, if that is only an event so far. */
void cx_poll_hand_over(struct timeline *);
void cx_poll_hand_over_all(struct timelines *);

#endif
