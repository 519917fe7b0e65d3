/* The adapters form a list with one entry for each cudart. Further adapters of the same cudart
 * hang off that entry, and one of them takes its place when it is detached.
 *
 * A cudart's first call takes the loader's lock, which the constructors and destructors that attach
 * and detach already have. So no lock is held while an adapter is called, and once owners call
 * them, a constructor makes that first call itself.
 *
 * Owners read the list after every closure, and so without the lock. One says which adapter it is
 * about to call, and then checks that none has been detached since it set out. Detaching counts
 * itself, and then looks at what owners are calling. So one of the two sees the other. */
#include "runtime/cudart.h"

#include "base/clock.h"
#include "base/process.h"
#include "runtime/runtime.h"

#include <cuexec/runtime.h>
#include <pthread.h>

/* The links are in a public struct, which cannot have atomic fields. */
#define READ_LINK(link) __atomic_load_n(&(link), __ATOMIC_ACQUIRE)
#define WRITE_LINK(link, value) __atomic_store_n(&(link), value, __ATOMIC_RELEASE)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for changes to all of this */
static cuexec_cudart *cudarts;
static _Atomic uint64_t detachments;
static struct list callers;
static bool has_had_caller;

static void reset_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    callers = (struct list){0};
    has_had_caller = false;
}

AT_LOAD static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}

static cuexec_cudart **entry_of(const cuexec_cudart *cudart)
{
    cuexec_cudart **place = &cudarts;
    while (*place && (*place)->identity != cudart->identity)
        place = &(*place)->next;
    return place;
}

/* The pointer to `cudart` if it is attached, else the NULL where it belongs. */
static cuexec_cudart **place_of(const cuexec_cudart *cudart)
{
    cuexec_cudart **place = entry_of(cudart);
    while (*place && *place != cudart)
        place = &(*place)->same;
    return place;
}

void cuexec_cudart_attach(cuexec_cudart *cudart)
{
    if (!cudart || !cudart->last_error)
        return;
    pthread_mutex_lock(&lock);
    if (has_had_caller && !*entry_of(cudart)) {
        pthread_mutex_unlock(&lock);
        (void)cudart->last_error();
        pthread_mutex_lock(&lock);
    }
    cuexec_cudart **place = place_of(cudart);
    if (!*place) {
        cudart->same = NULL;
        WRITE_LINK(cudart->next, NULL);
        WRITE_LINK(*place, cudart);
    }
    pthread_mutex_unlock(&lock);
}

static void remove_at(cuexec_cudart **place)
{
    const cuexec_cudart *cudart = *place;
    if (cudart->same)
        WRITE_LINK(cudart->same->next, cudart->next);
    WRITE_LINK(*place, cudart->same ? cudart->same : cudart->next);
    atomic_fetch_add(&detachments, 1);
}

static bool is_being_called(const cuexec_cudart *cudart)
{
    bool found = false;
    pthread_mutex_lock(&lock);
    for (struct node *node = callers.first; node; node = node->next)
        found |= atomic_load(&CONTAINER_OF(node, struct cudart_caller, node)->calling) == cudart;
    pthread_mutex_unlock(&lock);
    return found;
}

void cuexec_cudart_detach(cuexec_cudart *cudart)
{
    if (!cudart)
        return;
    pthread_mutex_lock(&lock);
    cuexec_cudart **place = place_of(cudart);
    if (*place)
        remove_at(place);
    pthread_mutex_unlock(&lock);
    int cancel_state = thread_defer_cancel();
    while (is_being_called(cudart) && !process_is_exiting())
        nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
    thread_restore_cancel(cancel_state);
}

void cx_cudart_join(struct cudart_caller *caller)
{
    atomic_init(&caller->calling, NULL);
    pthread_mutex_lock(&lock);
    list_append(&callers, &caller->node);
    has_had_caller = true;
    pthread_mutex_unlock(&lock);
}

void cx_cudart_leave(struct cudart_caller *caller)
{
    pthread_mutex_lock(&lock);
    list_remove(&callers, &caller->node);
    pthread_mutex_unlock(&lock);
}

/* Returns false if it must start again. */
static bool call_each(struct cudart_caller *caller, cuexec_status *found)
{
    uint64_t before = atomic_load(&detachments);
    for (cuexec_cudart *cudart = READ_LINK(cudarts); cudart; cudart = READ_LINK(cudart->next)) {
        atomic_store(&caller->calling, cudart);
        if (atomic_load(&detachments) != before)
            return false;
        cuexec_status status = cudart->last_error();
        if (status != CUEXEC_OK)
            *found = status;
    }
    return true;
}

cuexec_status cx_cudart_clear_errors(struct cudart_caller *caller)
{
    cuexec_status found = CUEXEC_OK;
    while (!call_each(caller, &found))
        continue;
    atomic_store_explicit(&caller->calling, NULL, memory_order_release);
    return found;
}

cuexec_status cuexec_cudart_take_error(void)
{
    cuexec_runtime *runtime = runtime_of_owner();
    if (!runtime || runtime->options.device == CUEXEC_DEVICE_HOST || process_is_exiting())
        return CUEXEC_OK;
    return cx_cudart_clear_errors(&runtime->cudart_caller);
}
