/* Wraps the device table of the fixture's runtime, to count its calls and make them fail. A call
 * from any thread but the owner fails the test. */
#ifndef TESTS_SUPPORT_SPY_H
#define TESTS_SUPPORT_SPY_H

#include "check.h"
#include "outage.h"

/* One row for each entry of struct device_ops: its name, parameters and arguments. */
/* clang-format off */
#define SPY_CALLS_THAT_FAIL(X)                                                                    \
    X(restore, (struct device *d), (d))                                                           \
    X(probe, (struct device *d), (d))                                                             \
    X(map, (struct device *d, void *p, size_t n, uint64_t *out), (d, p, n, out))                  \
    X(stream_new, (struct device *d, int priority, void **out), (d, priority, out))               \
    X(stream_wrap, (struct device *d, void *s, void **out), (d, s, out))                          \
    X(stream_check, (struct device *d, void *s, bool end), (d, s, end))                           \
    X(fence, (struct device *d, void *s, struct fence_word w, uint64_t n, void *e), (d, s, w, n, e))     \
    X(kernel_load, (struct device *d, const cuexec_kernel_options *o, struct device_kernel **out),\
      (d, o, out))                                                                                \
    X(update_load, (struct device *d), (d))                                                       \
    X(launch, (struct device *d, void *s, const struct device_launch *l), (d, s, l))              \
    X(chain_new, (struct device *d, const struct device_launch *const *l, size_t n,               \
                  struct device_chain **out), (d, l, n, out))                                     \
    X(chain_patch, (struct device *d, struct device_chain *c, size_t i,                           \
                    const struct device_launch *l), (d, c, i, l))                                 \
    X(chain_launch, (struct device *d, void *s, struct device_chain *c), (d, s, c))               \
    X(event_new, (struct device *d, bool timed, void **out), (d, timed, out))                     \
    X(event_record, (struct device *d, void *s, void *e), (d, s, e))                              \
    X(event_wait, (struct device *d, void *s, void *e), (d, s, e))                                \
    X(event_query, (struct device *d, void *e, bool sync), (d, e, sync))                          \
    X(event_elapsed, (struct device *d, void *a, void *b, int64_t *ns), (d, a, b, ns))          \
    X(memory_alloc, (struct device *d, void *s, size_t n, void **out), (d, s, n, out))            \
    X(memory_free, (struct device *d, void *s, void *p), (d, s, p))                               \
    X(memory_trim, (struct device *d, size_t keep), (d, keep))                                    \
    X(memory_query, (struct device *d, struct device_memory *out), (d, out))                      \
    X(pinned_alloc, (struct device *d, size_t n, void **out), (d, n, out))                        \
    X(locate, (struct device *d, const void *p, size_t n, struct location *out), (d, p, n, out))   \
    X(copy, (struct device *d, void *s, const struct device_copy *c), (d, s, c))                  \
    X(fill, (struct device *d, void *s, const struct device_copy *c, int v), (d, s, c, v))    \
    X(capture_begin, (struct device *d, void *s), (d, s))                                         \
    X(capture_check, (struct device *d, void *s, bool strict), (d, s, strict))                    \
    X(capture_end, (struct device *d, void *s, struct device_graph **out), (d, s, out))                          \
    X(instance_set, (struct device *d, struct device_graph *g, void **i, bool *built), (d, g, i, built))         \
    X(instance_launch, (struct device *d, void *s, struct device_graph *g, void *i), (d, s, g, i))

#define SPY_CALLS_THAT_CANNOT(X)                                                                  \
    X(close, (struct device *d), (d))                                                             \
    X(unmap, (struct device *d, void *p), (d, p))                                                 \
    X(stream_free, (struct device *d, void *s, bool wrapped), (d, s, wrapped))                    \
    X(event_free, (struct device *d, void *e), (d, e))                                            \
    X(pinned_free, (struct device *d, void *p), (d, p))                                           \
    X(memory_discard, (struct device *d, void *p, bool pinned), (d, p, pinned))                   \
    X(graph_free, (struct device *d, struct device_graph *g), (d, g))                                            \
    X(instance_free, (struct device *d, void *i), (d, i))                                         \
    X(chain_free, (struct device *d, struct device_chain *c), (d, c))

#define SPY_ENUMERATOR(name, params, args) SPY_##name,
enum spy_call {
    SPY_CALLS_THAT_FAIL(SPY_ENUMERATOR)
    SPY_CALLS_THAT_CANNOT(SPY_ENUMERATOR)
    SPY_reserve,
    SPY_stream_query,
    SPY_any, /* every call that can fail */
    SPY_CALL_COUNT,
};
/* clang-format on */

/* What a call that is made to fail reports. */
#define SPY_CODE 9001
#define SPY_MESSAGE "injected failure"
#define assert_injected(call) assert_fails(call, SPY_CODE, CUEXEC_ORIGIN_DEVICE, SPY_MESSAGE)

/* Lasts until the runtime is destroyed. */
void spy_install(void);

/* Lets `spared` more such calls through, then fails the next `length`, which may be FOR_GOOD. */
void spy_fail(enum spy_call call, size_t spared, size_t length);

/* From now on, a `restore` or `probe` that is made to fail first stops the host device, as the
 * fault that it reports would have. No gate may then be shut on a stream. */
void spy_make_faults_real(void);

/* From now on, building a chain fails for want of device memory. */
void spy_fill_device(void);

/* Makes the device one that cannot run the library's own kernels. Its streams must be idle. */
void spy_remove_builtins(void);

/* From now on, the calls that wait for all running kernels on a GPU wait for this gate. */
struct gate;
void spy_wait_like_a_gpu(struct gate *gate);

/* No event seems to have passed until a stream is next queried. */
void spy_delay_events(void);

/* Has the device load the update kernel now, and not when a chain has asked for it. A kernel must
 * be registered, and no gate shut. */
void spy_load_update_kernel(void);

/* The calls so far, and those of them that were made to fail. */
size_t spy_calls(enum spy_call call);
size_t spy_failures(enum spy_call call);

/* For the fixture. */
void spy_verify(void);
void spy_forget(void);

#endif
