#include "fence/watcher.h"

#include "base/clock.h"
#include "base/park.h"
#include "base/spin.h"
#include "device/trace.h"

/* The wake flag. The watcher sets NAPPING or ASLEEP only from 0, so it misses no wake-up. */
#define WOKEN UINT64_C(1)
#define NAPPING UINT64_C(2)
#define ASLEEP UINT64_C(4)

#define SHORTEST_NAP (10 * MICROSECOND)

void cx_watcher_wake(struct watcher *watcher)
{
    uint64_t before = atomic_fetch_or(&watcher->wake_flag, WOKEN);
    if (before == NAPPING || before == ASLEEP)
        cx_unpark(&watcher->wake_flag);
}

void cx_watcher_add(struct watcher *watcher, struct fence_callback *callback, bool awaited)
{
    /* The watcher sets ASLEEP and then reads the inbox, so one of the two sees the other. */
    cx_queue_push(&watcher->inbox, &callback->item);
    if (awaited || atomic_load(&watcher->wake_flag) == ASLEEP)
        cx_watcher_wake(watcher);
}

static struct fence_callback *callback_of(struct link *link)
{
    return CONTAINER_OF(link, struct fence_callback, item.link);
}

static void file_callback(struct watcher *watcher, struct fence_callback *callback)
{
    struct fifo *callbacks = &callback->list->callbacks;
    if (!callbacks->first)
        list_insert(&watcher->lists, callback->list->goes_first ? NULL : watcher->lists.last,
                    &callback->list->node);
    if (!callbacks->first || callback_of(callbacks->last)->value <= callback->value) {
        fifo_push(callbacks, &callback->item.link);
        return;
    }
    struct link **place = &callbacks->first;
    while (callback_of(*place)->value <= callback->value)
        place = &(*place)->next;
    callback->item.link.next = *place;
    *place = &callback->item.link;
}

static bool look_at_list(struct watcher *watcher, struct callback_list *list,
                         const struct error *fault)
{
    uint64_t written = atomic_load_explicit(list->word, memory_order_acquire);
    bool awaited = false;
    for (bool more = true;
         more && (fault || callback_of(list->callbacks.first)->value <= written);) {
        struct fence_callback *callback = callback_of(fifo_pop(&list->callbacks));
        more = list->callbacks.first != NULL;
        if (!more)
            list_remove(&watcher->lists, &list->node);
        awaited |= callback->reached(callback, callback->value <= written ? NULL : fault);
    }
    return awaited;
}

/* Returns whether it was woken, or reached a callback that somebody was waiting for. */
static bool look(void *arg)
{
    struct watcher *watcher = arg;
    bool awaited =
        atomic_load(&watcher->wake_flag) && atomic_exchange(&watcher->wake_flag, 0) & WOKEN;
    for (struct link *link = cx_queue_take(&watcher->inbox); link;) {
        struct fence_callback *callback = callback_of(link);
        link = link->next;
        file_callback(watcher, callback);
        watcher->had_callbacks = true;
    }
    const struct error *fault = runtime_fault(watcher->runtime);
    bool deferred = false;
    for (struct node *node = watcher->lists.first; node;) {
        struct callback_list *list = CONTAINER_OF(node, struct callback_list, node);
        node = node->next;
        bool later = list->shares_waking && !list->goes_first;
        cx_unpark_later(later);
        awaited |= look_at_list(watcher, list, fault);
        deferred |= later;
    }
    cx_unpark_later(false);
    if (deferred)
        cx_unpark_some(SIZE_MAX);
    return awaited;
}

static void rest(struct watcher *watcher, uint64_t now, uint64_t waited)
{
    /* While callbacks keep coming it stays half awake, which saves the owner from waking it. */
    bool idle = !watcher->lists.first && !watcher->had_callbacks;
    watcher->had_callbacks = false;
    uint64_t nap = GREATER(nap_after(waited), SHORTEST_NAP);
    uint64_t state = idle ? ASLEEP : NAPPING;
    uint64_t quiet = 0;
    if (atomic_compare_exchange_strong(&watcher->wake_flag, &quiet, state) &&
        !cx_queue_has_items(&watcher->inbox))
        cx_park(&watcher->wake_flag, state, idle ? NEVER : now + nap);
}

static void *watcher_main(void *arg)
{
    struct watcher *watcher = arg;
    cx_thread_name("cuexec-watcher");
    if (cx_tracing)
        cx_trace_name_thread("cuexec-watcher");
    cx_role = (struct role){.duty = DUTY_CRITICAL, .jobs = &watcher->runtime->jobs};
    struct scope scope;
    runtime_enter_scope(watcher->runtime, &scope);
    cx_thread_wake_on_time();

    uint64_t last_awaited = 0;
    bool spins = watcher->runtime->waiting != WAITING_FOR_CPU;
    for (bool awaited = false; !atomic_load(&watcher->stopping);) {
        uint64_t began = clock_now();
        awaited =
            look(watcher) || (awaited && spins && cx_spin(SPINNER_WATCHER, NEVER, look, watcher));
        watcher->looked_at = began;
        uint64_t now = clock_now();
        if (awaited)
            last_awaited = now;
        else
            rest(watcher, now, now - last_awaited);
    }
    scope_leave(&scope);
    return NULL;
}

cuexec_status cx_watcher_start(struct watcher *watcher, cuexec_runtime *runtime)
{
    watcher->runtime = runtime;
    return cx_thread_start(watcher_main, watcher, &watcher->thread);
}

void cx_watcher_stop(struct watcher *watcher)
{
    atomic_store(&watcher->stopping, true);
    cx_watcher_wake(watcher);
    cx_thread_join(watcher->thread);
}
