/* What each test starts with: a runtime on the program's device, with the test kernels registered,
 * and one stream. All that the support code hands out is released when the test ends. */
#ifndef TESTS_SUPPORT_FIXTURE_H
#define TESTS_SUPPORT_FIXTURE_H

#include "gpu.h"

#include <cuexec/cuexec.h>

extern struct fixture {
    const struct test_gpu *gpu; /* NULL on the host device */
    int device;
    cuexec_runtime *runtime;
    cuexec_stream *stream; /* named "main" */
} fx;

/* The default options, for the program's device. */
cuexec_runtime_options fixture_options(void);

/* Replaces the runtime and the stream. */
void fixture_start(cuexec_runtime_options options);

/* The same without fusion, so that a few hundred launches are sure to leave a backlog. */
void fixture_start_unfused(void);

/* The same in the checking mode. */
void fixture_start_checking(void);

/* Destroys the runtime and leaves its streams. */
void fixture_stop(void);

/* The same on another thread, which it returns once that is blocked. */
struct thread *fixture_begin_stopping(void);

/* For a test with NO_RUNTIME: tries to start the fixture's runtime, with no kernels or stream. */
cuexec_status start_on(int device);

/* A second runtime on the same device, with no kernels. */
cuexec_runtime *other_runtime(void);

/* More streams of the fixture's runtime. */
cuexec_stream *stream_named(const char *name);
cuexec_stream *stream_at(int priority);
cuexec_stream *stream_with(cuexec_stream_options options);
cuexec_stream *stream_around(void *native);

/* Destroys one of the fixture's streams before the test ends. */
void stream_destroy(cuexec_stream *stream);

int device_of(cuexec_runtime *runtime);
void *native_of(cuexec_stream *stream);
cuexec_stats stats_now(void);

/* Submit, and await. */
cuexec_status await_call(cuexec_fn fn, void *arg);
cuexec_status await_stream_call(cuexec_stream *stream, cuexec_stream_fn fn, void *arg);
cuexec_status await_flush(cuexec_stream *stream);
cuexec_status await_sync(cuexec_stream *stream);

#define assert_future_invalid(future, cause) assert_invalid(cuexec_future_await(future), cause)

/* A refused operation also marks the fixture's stream, which this then recovers. */
#define assert_refused_on_stream(call, cause)         \
    do {                                              \
        assert_invalid(call, cause);                  \
        assert_invalid(await_sync(fx.stream), cause); \
        assert_ok(cuexec_stream_recover(fx.stream));  \
    } while (0)

/* Says what the test is at, such as its seed. The latest note is printed if the test fails. */
void fixture_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For main.c: before a test, after a body that returned, and after every test. */
void fixture_begin(void);
void fixture_verify(void);
void fixture_end(void);

#endif
