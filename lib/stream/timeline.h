/* How far a stream has got on the device, and its share of the driver's queues.
 *
 * A stream's *position* counts the entries that it has put into those queues. A ticket writes the
 * position to the stream's word, so the difference between the two is what is still in flight.
 * The driver blocks its caller when a queue is full, so that difference is kept small.
 */
#ifndef CX_STREAM_TIMELINE_H
#define CX_STREAM_TIMELINE_H

#include "stream/watcher.h"

/* Arguments take room in the driver's queues too. */
#define BYTES_PER_ENTRY 2048

/* A graph's launch. Its first also uploads it, and a queue takes only 58 of those. */
#define GRAPH_ENTRIES 2
#define UPLOAD_ENTRIES 18

/* All but `lane` is the owner's. */
struct timeline {
    struct device_word word;
    uint64_t position;
    uint64_t ticketed;      /* the last ticket issued */
    uint64_t seen;          /* the last value read from the word */
    uint64_t stalled_since; /* when the first operation was first refused a ticket, or 0 */
    bool captured;          /* a capture kept the last ticket out */
    bool watching_room;
    struct mark room_mark;
    struct work room_work;
    _Alignas(APART) struct lane lane;
};

/* Where a graph was last launched. Its launches run in sequence, so until that one has ended no
 * other stream may use it. All zeros before the first. */
struct last_use {
    const _Atomic uint64_t *word;
    uint64_t position;
};

static inline struct last_use last_use_of(const struct timeline *timeline)
{
    return (struct last_use){timeline->word.host, timeline->position};
}

static inline bool last_use_allows(const struct last_use *use, const struct timeline *timeline)
{
    return !use->word || use->word == timeline->word.host ||
           atomic_load_explicit(use->word, memory_order_acquire) >= use->position;
}

void cx_timeline_init(struct timeline *, struct device_word);

/* Whether the stream may issue more. If not, it is throttled until it may. */
bool cx_timeline_has_room(cuexec_stream *);
/* Whether all streams together can afford `entries` that are not strictly needed. */
bool cx_timeline_can_spare(cuexec_stream *, uint64_t entries);
/* Counts entries that have gone to the driver. */
void cx_timeline_count(cuexec_stream *, uint64_t entries);
/* Issues a ticket if many entries have gone without one. */
void cx_timeline_keep_up(cuexec_stream *);
/* Reads the word, and gives back the share of what has finished. */
void cx_timeline_refresh(cuexec_stream *);

/* Whether the device is known to have nothing left to do for the stream. */
bool cx_timeline_is_idle(cuexec_stream *);

/* Makes `ticketed` cover all of the library's work so far. With `foreign`, it also covers whatever
 * others have enqueued on the handle. */
cuexec_status cx_timeline_ticket(cuexec_stream *, bool foreign);
/* The same, for work that cannot be refused. If a capture may be in the way, it leaves the stream
 * to try again soon, and returns false. If a ticket is not to be had, the runtime fails. */
bool cx_timeline_require_ticket(cuexec_stream *, bool foreign);

/* Gives the watcher a mark at the last ticket. */
void cx_timeline_watch(cuexec_stream *, struct mark *, bool urgent);

#endif
