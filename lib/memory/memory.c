#include "memory/memory.h"

#include <stdlib.h>

static void memory_stop(struct module *module)
{
    struct memory *memory = CONTAINER_OF(module, struct memory, module);
    pthread_mutex_lock(&memory->lock);
    for (struct node *node = memory->all.first; node; node = node->next) {
        struct allocation *allocation = CONTAINER_OF(node, struct allocation, among_all);
        void *address = atomic_exchange(&allocation->address, NULL);
        if (address && !allocation->release && !allocation->captured)
            DEVICE(module->runtime, memory_discard, address, allocation->pinned);
        /* On this thread that only queues a job. */
        cuexec_future_detach(allocation->release);
    }
    pthread_mutex_unlock(&memory->lock);
}

static void memory_clear(struct module *module)
{
    struct memory *memory = CONTAINER_OF(module, struct memory, module);
    for (struct node *node; (node = list_pop(&memory->all));)
        free(CONTAINER_OF(node, struct allocation, among_all));
}

struct memory *cx_memory_of(const char *call, cuexec_runtime *runtime)
{
    static const struct module_class class = {sizeof(struct memory), .stop = memory_stop,
                                              .clear = memory_clear};
    return cx_module_get(call, runtime, &class);
}

struct allocation *cx_allocation_new(const char *call, struct memory *memory, size_t size,
                                     bool pinned)
{
    struct allocation *allocation = malloc(sizeof *allocation);
    if (!allocation) {
        (void)cx_refuse_in(call, CUEXEC_E_NO_MEMORY);
        return NULL;
    }
    *allocation = (struct allocation){.memory = memory, .size = size, .pinned = pinned};
    pthread_mutex_lock(&memory->lock);
    list_append(&memory->all, &allocation->among_all);
    pthread_mutex_unlock(&memory->lock);
    return allocation;
}

void cx_allocation_free(struct allocation *allocation)
{
    struct memory *memory = allocation->memory;
    pthread_mutex_lock(&memory->lock);
    list_remove(&memory->all, &allocation->among_all);
    pthread_mutex_unlock(&memory->lock);
    free(allocation);
}

void cx_memory_keep_threshold(cuexec_runtime *runtime)
{
    size_t in_use = runtime->counters.device_bytes;
    size_t threshold = runtime->options.release_threshold;
    if (threshold < SIZE_MAX - in_use)
        (void)DEVICE(runtime, memory_trim, in_use + threshold);
}

void cx_memory_wait(struct list *waiters, struct memory_waiter *waiter)
{
    waiter->list = waiters;
    list_append(waiters, &waiter->node);
}

bool cx_memory_stop_waiting(struct memory_waiter *waiter)
{
    struct list *list = waiter->list;
    if (list)
        list_remove(list, &waiter->node);
    waiter->list = NULL;
    return list != NULL;
}

void cx_memory_retry_first(struct list *waiters)
{
    struct memory_waiter *waiter = CONTAINER_OF(waiters->first, struct memory_waiter, node);
    cx_memory_stop_waiting(waiter);
    waiter->retry(waiter);
}
