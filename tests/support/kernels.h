/* Launching the test kernels on either device, and checking what they wrote. */
#ifndef TESTS_SUPPORT_KERNELS_H
#define TESTS_SUPPORT_KERNELS_H

#include "check.h"
#include "gpu.h"
#include "kernel_abi.h"

#define ONE ((cuexec_dim3){1, 1, 1})

/* The fault that the twin of K_TRAP reports. */
#define HOST_TRAP_CODE 777

/* What registers a kernel on either device. Its name is the id in lower case, without the K_. */
cuexec_kernel_options kernel_options(enum kernel_id id);

/* Its handle in the fixture's runtime. Ask for a late kernel first on the main thread, with no gate
 * shut. */
cuexec_kernel *kernel(enum kernel_id id);

/* What it resolves to, a new registration of it, and a launch of one thread. */
void *gpu_only_handle(enum gpu_only_kernel id);
cuexec_kernel *gpu_only(enum gpu_only_kernel id);
cuexec_status launch_gpu_only(cuexec_stream *stream, cuexec_kernel *kernel, int *out, int n);

/* Whether the device can run K_CLUSTER and launches with a cluster. */
bool have_clusters(void);

/* A one-dimensional shape. */
cuexec_launch_options shape_of(unsigned blocks, unsigned threads);

/* One launch attribute, which CUDA ignores. */
const void *ignored_attribute(void);

/* A shape for K_STAMP that the library accepts and a GPU's driver refuses. */
cuexec_launch_options shape_that_a_gpu_refuses(void);
#define GPU_REFUSAL_CODE 1 /* cudaErrorInvalidValue */

/* Launches a kernel that takes a journal and a value. */
cuexec_status launch(cuexec_stream *stream, enum kernel_id id, cuexec_launch_options shape,
                     struct journal *journal, uint64_t value);

/* Runs that launch's twin on this thread: the reference for what a device should write. */
void launch_in_model(enum kernel_id id, cuexec_launch_options shape, struct journal *journal,
                     uint64_t value);

/* Launches K_APPEND. */
cuexec_status append(cuexec_stream *stream, struct journal *journal, uint64_t value);

/* Launches K_APPEND for each value from `first` up to `end`, and returns the first refusal. */
cuexec_status append_range(cuexec_stream *stream, struct journal *journal, uint64_t first,
                           uint64_t end);

cuexec_status launch_empty(cuexec_stream *stream);

/* Launches with a block that no device has, which is refused with a message about the "block". */
cuexec_status launch_badly(cuexec_stream *stream);

/* Appends through a native handle, past the library. */
cuexec_status native_append(void *native, struct journal *journal, uint64_t value);

struct journal_entry {
    struct journal *journal;
    uint64_t value;
};

/* The same as a stream closure, whose argument is such an entry. */
cuexec_status append_on_stream(void *native, void *arg);

/* Submits that closure. */
cuexec_future *call_append(cuexec_stream *stream, struct journal *journal, uint64_t value);

struct journal *journal_new(size_t capacity);

/* With no `entries`, they are 0, 1, 2 and so on. */
void check_journal(struct place place, const struct journal *journal, const uint64_t *entries,
                   size_t count);

#define assert_journal(journal, ...)                              \
    check_journal(HERE, journal, (const uint64_t[]){__VA_ARGS__}, \
                  sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))
#define assert_journal_counts_to(journal, end) check_journal(HERE, journal, NULL, end)
#define assert_journals_equal(journal, model) \
    check_journal(HERE, journal, (model)->entries, (model)->count)

/* For the fixture. */
void kernels_register(void);

#endif
