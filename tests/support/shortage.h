/* Makes memory or threads run out, for every thread of the library. The linker's --wrap routes the
 * calls here; those of cmocka, libc and cudart do not pass through it. */
#ifndef TESTS_SUPPORT_SHORTAGE_H
#define TESTS_SUPPORT_SHORTAGE_H

#include "outage.h"

enum resource {
    RESOURCE_MEMORY,  /* malloc, calloc, realloc, aligned_alloc and mmap */
    RESOURCE_THREADS, /* pthread_create */
    RESOURCE_COUNT,
};

/* Grants `granted` more requests, then refuses the next `refused`. */
void shortage_begin(enum resource resource, size_t granted, size_t refused);

/* The requests so far, and those of them that this shortage has refused. */
size_t shortage_requests(enum resource resource);
size_t shortage_refusals(enum resource resource);

/* Grants everything again, and returns how many requests were refused. */
size_t shortage_end(void);

#endif
