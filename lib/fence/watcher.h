/* The watcher thread, which waits for fences so that the owner need not. It makes no device calls.
 *
 * While somebody depends on it, it spins and then naps for a growing share of the time waited.
 * Otherwise it looks about once a millisecond, and with nothing to watch it sleeps.
 */
#ifndef CX_FENCE_WATCHER_H
#define CX_FENCE_WATCHER_H

#include "base/clock.h"
#include "runtime/runtime.h"

/* A wait ends late by at most this fraction of its length, and by less than a millisecond. */
#define NAP_SHARE 32
#define LONGEST_NAP (850 * MICROSECOND)

/* The pause before the next look at a fence. */
static inline uint64_t nap_after(uint64_t waited)
{
    return LESSER(waited / NAP_SHARE, LONGEST_NAP);
}

/* The callbacks that wait on one word, in the order of their values. */
struct callback_list {
    const _Atomic uint64_t *word;
    bool goes_first, shares_waking; /* these are constant; the rest is the watcher's */
    struct fifo callbacks;
    struct node node;
};

struct fence_callback {
    struct item item;
    struct callback_list *list;
    uint64_t value;
    /* Called once on the watcher: with NULL if the word has reached the value, or with the fault
     * that means it never will. It must not block. Returns whether somebody was waiting for this.
     * A list is not touched after its last callback. */
    bool (*reached)(struct fence_callback *, const struct error *fault);
};

struct watcher {
    _Alignas(APART) struct queue inbox;
    _Atomic uint64_t wake_flag;
    atomic_bool stopping;

    _Alignas(APART) cuexec_runtime *runtime;
    pthread_t thread;

    /* The watcher's. */
    struct list lists;  /* those that have callbacks */
    bool had_callbacks; /* since it last slept */
    uint64_t looked_at; /* when its last finished look began */
};

cuexec_status cx_watcher_start(struct watcher *, cuexec_runtime *);
/* It must have no callbacks left. */
void cx_watcher_stop(struct watcher *);

/* `awaited` says that somebody is waiting for the callback. */
void cx_watcher_add(struct watcher *, struct fence_callback *, bool awaited);
/* From any thread, also after the stop: somebody has begun to wait, or the runtime has failed. */
void cx_watcher_wake(struct watcher *);

#endif
