/* The adapters form a list with one entry for each cudart. Further adapters of the same cudart
 * hang off that entry, and one of them takes its place when it is detached.
 *
 * A cudart's first call takes the loader's lock, which the constructors and destructors that attach
 * and detach already have. So no lock is held while an adapter is called, and once owners call
 * them, a constructor makes that first call itself. */
#include "runtime/cudart.h"

#include "base/process.h"
#include "runtime/runtime.h"

#include <cuexec/runtime.h>
#include <pthread.h>

/* A thread on its way through the list. */
struct visit {
    struct node node;
    const cuexec_cudart *calling, *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards all of this */
static pthread_cond_t call_ended = PTHREAD_COND_INITIALIZER;
static cuexec_cudart *cudarts;
static struct list visits;
static bool visited;

static void reset_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    call_ended = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    visits = (struct list){0};
    visited = false;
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
    if (visited && !*entry_of(cudart)) {
        pthread_mutex_unlock(&lock);
        (void)cudart->last_error();
        pthread_mutex_lock(&lock);
    }
    cuexec_cudart **place = place_of(cudart);
    if (!*place) {
        cudart->next = cudart->same = NULL;
        *place = cudart;
    }
    pthread_mutex_unlock(&lock);
}

static void remove_at(cuexec_cudart **place)
{
    const cuexec_cudart *cudart = *place;
    if (cudart->same)
        cudart->same->next = cudart->next;
    *place = cudart->same ? cudart->same : cudart->next;
    for (struct node *node = visits.first; node; node = node->next)
        if (CONTAINER_OF(node, struct visit, node)->next == cudart)
            CONTAINER_OF(node, struct visit, node)->next = *place;
}

static bool is_being_called(const cuexec_cudart *cudart)
{
    for (struct node *node = visits.first; node; node = node->next)
        if (CONTAINER_OF(node, struct visit, node)->calling == cudart)
            return true;
    return false;
}

void cuexec_cudart_detach(cuexec_cudart *cudart)
{
    if (!cudart)
        return;
    int cancel_state = thread_defer_cancel();
    pthread_mutex_lock(&lock);
    cuexec_cudart **place = place_of(cudart);
    if (*place)
        remove_at(place);
    while (is_being_called(cudart) && !process_is_exiting())
        pthread_cond_wait(&call_ended, &lock);
    pthread_mutex_unlock(&lock);
    thread_restore_cancel(cancel_state);
}

cuexec_status cx_cudart_clear_errors(void)
{
    cuexec_status found = CUEXEC_OK;
    pthread_mutex_lock(&lock);
    struct visit visit = {.next = cudarts};
    list_append(&visits, &visit.node);
    visited = true;
    while ((visit.calling = visit.next)) {
        visit.next = visit.calling->next;
        pthread_mutex_unlock(&lock);
        cuexec_status status = visit.calling->last_error();
        if (status != CUEXEC_OK)
            found = status;
        pthread_mutex_lock(&lock);
        pthread_cond_broadcast(&call_ended);
    }
    list_remove(&visits, &visit.node);
    pthread_mutex_unlock(&lock);
    return found;
}

cuexec_status cuexec_cudart_take_error(void)
{
    const cuexec_runtime *runtime = runtime_of_owner();
    if (!runtime || runtime->options.device == CUEXEC_DEVICE_HOST || process_is_exiting())
        return CUEXEC_OK;
    return cx_cudart_clear_errors();
}
