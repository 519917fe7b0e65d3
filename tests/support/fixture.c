#include "support.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_STREAMS = 512,
};

struct fixture fx;

static cuexec_runtime *other;
static cuexec_stream *streams[MAX_STREAMS];
static size_t stream_count;
static bool verified;
static char note[128];

cuexec_runtime_options fixture_options(void)
{
    cuexec_runtime_options options = CUEXEC_RUNTIME_OPTIONS_INIT;
    options.device = fx.device;
    return options;
}

static void destroy_streams(void)
{
    while (stream_count > 0)
        cuexec_stream_destroy(streams[--stream_count]);
    fx.stream = NULL;
}

void fixture_start(cuexec_runtime_options options)
{
    destroy_streams();
    fixture_stop();
    assert_ok(cuexec_runtime_new(&options, &fx.runtime));
    kernels_register();
    fx.stream = stream_named("main");
}

void fixture_start_unfused(void)
{
    cuexec_runtime_options options = fixture_options();
    options.flags = CUEXEC_RUNTIME_NO_FUSION;
    fixture_start(options);
}

void fixture_start_checking(void)
{
    cuexec_runtime_options options = fixture_options();
    options.flags |= CUEXEC_RUNTIME_CHECK_CAPTURES;
    fixture_start(options);
}

void fixture_stop(void)
{
    cuexec_runtime *runtime = fx.runtime;
    fx.runtime = NULL;
    assert_ok(cuexec_runtime_destroy(runtime));
}

struct thread *fixture_begin_stopping(void)
{
    struct thread *destroyer = thread_start(do_destroy, fx.runtime);
    fx.runtime = NULL;
    assert_true(thread_blocks(destroyer));
    return destroyer;
}

int device_of(cuexec_runtime *runtime)
{
    int device;
    assert_ok(cuexec_runtime_device(runtime, &device));
    return device;
}

cuexec_status start_on(int device)
{
    cuexec_runtime_options options = CUEXEC_RUNTIME_OPTIONS_INIT;
    options.device = device;
    return cuexec_runtime_new(&options, &fx.runtime);
}

cuexec_runtime *other_runtime(void)
{
    cuexec_runtime_options options = fixture_options();
    if (!other)
        assert_ok(cuexec_runtime_new(&options, &other));
    return other;
}

static cuexec_stream **next_stream(void)
{
    assert_true(stream_count < MAX_STREAMS);
    return &streams[stream_count++];
}

cuexec_stream *stream_at(int priority)
{
    cuexec_stream_options options = CUEXEC_STREAM_OPTIONS_INIT;
    options.priority = priority;
    return stream_with(options);
}

cuexec_stream *stream_named(const char *name)
{
    cuexec_stream_options options = CUEXEC_STREAM_OPTIONS_INIT;
    options.name = name;
    return stream_with(options);
}

cuexec_stream *stream_with(cuexec_stream_options options)
{
    cuexec_stream **stream = next_stream();
    assert_ok(cuexec_stream_new(fx.runtime, &options, stream));
    return *stream;
}

cuexec_stream *stream_around(void *native)
{
    cuexec_stream **stream = next_stream();
    assert_ok(cuexec_stream_wrap(fx.runtime, native, NULL, stream));
    return *stream;
}

void stream_destroy(cuexec_stream *stream)
{
    for (size_t i = 0; i < stream_count; i++) {
        if (streams[i] == stream)
            streams[i] = NULL;
    }
    assert_ok(cuexec_stream_destroy(stream));
}

void *native_of(cuexec_stream *stream)
{
    void *native;
    assert_ok(cuexec_stream_native(stream, &native));
    return native;
}

cuexec_stats stats_now(void)
{
    cuexec_stats stats = CUEXEC_STATS_INIT;
    assert_ok(cuexec_runtime_stats(fx.runtime, &stats));
    return stats;
}

cuexec_status await_call(cuexec_fn fn, void *arg)
{
    return cuexec_future_await(cuexec_future_new(fx.runtime, fn, arg));
}

cuexec_status await_stream_call(cuexec_stream *stream, cuexec_stream_fn fn, void *arg)
{
    return cuexec_future_await(cuexec_stream_call(stream, fn, arg));
}

cuexec_status await_flush(cuexec_stream *stream)
{
    return cuexec_future_await(cuexec_stream_flush(stream));
}

cuexec_status await_sync(cuexec_stream *stream)
{
    return cuexec_future_await(cuexec_stream_sync(stream));
}

void fixture_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(note, sizeof note, format, args);
    va_end(args);
}

void fixture_begin(void)
{
    note[0] = '\0';
    verified = false;
    logbook_open();
}

/* Asserts nothing, since it also follows a test that failed halfway. */
static void release_all(void)
{
    shortage_end();
    gates_open_all();
    handles_let_go();
    threads_join_all();
    graphs_release_all();
    buffers_release_all();
    handles_release();
    destroy_streams();
    cuexec_runtime_destroy(fx.runtime);
    cuexec_runtime_destroy(other);
    fx.runtime = other = NULL;
}

void fixture_verify(void)
{
    release_all();
    gates_verify();
    spy_verify();
    logbook_verify();
    verified = true;
}

void fixture_end(void)
{
    if (!verified && note[0])
        fprintf(stderr, "failed at: %s\n", note);
    release_all();
    if (!verified)
        logbook_print();
    gates_forget();
    spy_forget();
    bytes_release_all();
    memory_reset();
    unsetenv("CUEXEC_DEVICE");
}
