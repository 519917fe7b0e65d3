/* The scenes of streams and events. They ignore what enqueueing returns: the sync must tell. */
#include "scene.h"

enum {
    BATCH = 8,
    BATCHES = 3,
};

cuexec_stream *try_stream(void)
{
    cuexec_stream *stream;
    ok(cuexec_stream_new(fx.runtime, NULL, &stream));
    return stream;
}

static cuexec_status increment_twin(const cuexec_launch_options *shape, void **args)
{
    (void)shape;
    unsigned char *bytes = *(unsigned char **)args[0];
    for (size_t i = 0; i < *(size_t *)args[1]; i++)
        bytes[i]++;
    return CUEXEC_OK;
}

static cuexec_kernel_options increment_options(void)
{
    static const size_t sizes[] = {sizeof(void *), sizeof(size_t)};
    cuexec_kernel_options options = CUEXEC_KERNEL_OPTIONS_INIT;
    options.name = "increment";
    options.twin = increment_twin;
    options.param_sizes = sizes;
    options.param_count = COUNT(sizes);
    return options;
}

cuexec_kernel *try_increment(void)
{
    cuexec_kernel_options options = increment_options();
    cuexec_kernel *kernel;
    ok(cuexec_kernel_register(fx.runtime, &options, &kernel));
    return kernel;
}

void increment(cuexec_stream *stream, cuexec_kernel *kernel, void *bytes, size_t size)
{
    ok(cuexec_stream_launch(stream, kernel, ONE, ONE, 0, (void *[]){&bytes, &size}));
}

struct batch {
    cuexec_stream *stream;
    cuexec_kernel *kernel;
    void *counts;
};

/* On the owner thread, so that the launches pile up and are fused. */
static cuexec_status launch_batch(void *arg)
{
    const struct batch *batch = arg;
    for (size_t i = 0; i < BATCH; i++)
        increment(batch->stream, batch->kernel, batch->counts, i + 1);
    return CUEXEC_OK;
}

/* Returns whether all of it ran, and leaves the stream fit for the next. */
static bool finish_batch(cuexec_fn submit, struct batch *batch)
{
    bool submitted = awaited(cuexec_future_new(fx.runtime, submit, batch));
    bool ran = awaited(cuexec_stream_sync(batch->stream));
    ok(cuexec_stream_recover(batch->stream));
    return submitted && ran;
}

void scene_launches(void)
{
    static unsigned char counts[BATCHES][BATCH], single;
    struct batch batch = {try_stream(), try_increment(), NULL};
    for (size_t round = 0; round < BATCHES; round++) {
        batch.counts = counts[round];
        if (finish_batch(launch_batch, &batch)) {
            for (size_t i = 0; i < BATCH; i++)
                assert_int_equal(counts[round][i], BATCH - i);
        }
    }
    void *args[] = {&(void *){&single}, &(size_t){1}};
    cuexec_kernel_options options = increment_options();
    cuexec_kernel *found;
    if (ok(cuexec_kernel_lookup(batch.stream, &options, &found)))
        ok(cuexec_stream_launch_with(batch.stream, found, NULL, args));
    cuexec_launch_options special = CUEXEC_LAUNCH_OPTIONS_INIT;
    special.flags = CUEXEC_LAUNCH_DEPENDENT;
    special.attributes = ignored_attribute();
    special.attribute_count = 1;
    ok(cuexec_stream_launch_with(batch.stream, batch.kernel, &special, args));
    ok(CUEXEC_LAUNCH(batch.stream, batch.kernel, 1, 1, 0, &single, (size_t)0));
    cuexec_future *sync = cuexec_stream_sync(batch.stream);
    assert_ok(cuexec_stream_destroy(batch.stream));
    if (awaited(sync))
        assert_int_equal(single, 2);
    assert_ok(cuexec_kernel_unregister(batch.kernel));
}

static cuexec_status enqueue_count(void *native, void *counter)
{
    return cuexec_host_enqueue(native, do_count, counter);
}

static cuexec_status enqueue_nothing(void *native, void *token)
{
    (void)token;
    return cuexec_host_enqueue(native, do_nothing, NULL);
}

static cuexec_status call_batch(void *arg)
{
    const struct batch *batch = arg;
    cuexec_future_detach(
        cuexec_stream_call_capturable_copy(batch->stream, enqueue_nothing, CAPTURE));
    for (size_t i = 0; i < BATCH; i++)
        cuexec_future_detach(
            cuexec_stream_call_capturable(batch->stream, enqueue_count, batch->counts));
    return CUEXEC_OK;
}

void scene_captured_calls(void)
{
    static int runs[BATCHES];
    struct batch batch = {.stream = try_stream()};
    for (size_t round = 0; round < BATCHES; round++) {
        batch.counts = &runs[round];
        if (finish_batch(call_batch, &batch))
            assert_int_equal(runs[round], BATCH);
    }
    assert_ok(cuexec_stream_destroy(batch.stream));
}

static cuexec_status enqueue_count_of(void *native, void *counter)
{
    return enqueue_count(native, *(void **)counter);
}

static cuexec_status call_cached_batch(void *arg)
{
    static unsigned char byte;
    const struct batch *batch = arg;
    for (size_t i = 0; i < BATCH; i++) {
        ok(cuexec_stream_call_cached(batch->stream, enqueue_count_of, &batch->counts,
                                     sizeof batch->counts));
        increment(batch->stream, batch->kernel, &byte, 1);
    }
    return CUEXEC_OK;
}

void scene_cached_calls(void)
{
    static int runs;
    struct batch batch = {try_stream(), try_increment(), &runs};
    bool all_ran = true;
    for (int round = 1; round <= BATCHES; round++) {
        all_ran &= finish_batch(call_cached_batch, &batch);
        if (all_ran)
            assert_int_equal(runs, round * BATCH);
        if (round == BATCHES - 1)
            all_ran &= awaited(cuexec_stream_forget_cached(batch.stream));
    }
    assert_ok(cuexec_stream_destroy(batch.stream));
}

struct company {
    cuexec_stream *streams[2];
    cuexec_kernel *kernel;
    unsigned char *counts;
    cuexec_future *syncs[2];
};

/* The second launch of each follows a graph that may still be running. */
static cuexec_status request_together(void *arg)
{
    struct company *company = arg;
    for (size_t i = 0; i < COUNT(company->streams); i++) {
        for (int request = 0; request < 2; request++) {
            increment(company->streams[i], company->kernel, &company->counts[i], 1);
            cuexec_future_detach(company->syncs[i]);
            company->syncs[i] = cuexec_stream_sync(company->streams[i]);
        }
    }
    return CUEXEC_OK;
}

void scene_coalescing(void)
{
    static unsigned char counts[2 * BATCHES][2];
    cuexec_stream_options options = CUEXEC_STREAM_OPTIONS_INIT;
    options.flags = CUEXEC_STREAM_COALESCE;
    struct company company = {.kernel = try_increment()};
    for (size_t i = 0; i < COUNT(company.streams); i++)
        ok(cuexec_stream_new(fx.runtime, &options, &company.streams[i]));
    for (size_t round = 0; round < COUNT(counts); round++) {
        company.counts = counts[round];
        if (!awaited(cuexec_future_new(fx.runtime, request_together, &company)))
            continue;
        for (size_t i = 0; i < COUNT(company.streams); i++) {
            if (awaited(company.syncs[i]))
                assert_int_equal(counts[round][i], 2);
            company.syncs[i] = NULL;
            ok(cuexec_stream_recover(company.streams[i]));
        }
    }
    for (size_t i = 0; i < COUNT(company.streams); i++)
        assert_ok(cuexec_stream_destroy(company.streams[i]));
}

void scene_native(void)
{
    static int runs;
    cuexec_stream *stream = try_stream(), *wrapper = NULL, *legacy;
    void *native;
    if (ok(cuexec_stream_native(stream, &native)))
        ok(cuexec_stream_wrap(fx.runtime, native, NULL, &wrapper));
    ok(cuexec_stream_wrap(fx.runtime, NULL, NULL, &legacy));
    cuexec_future_detach(cuexec_stream_call_copy(legacy, enqueue_nothing, CAPTURE));
    cuexec_future_detach(cuexec_stream_call(stream, enqueue_count, &runs));
    bool flushed = awaited(cuexec_stream_flush(stream));
    if (awaited(cuexec_stream_sync(wrapper)) && flushed)
        assert_int_equal(runs, 1);
    assert_ok(cuexec_stream_destroy(wrapper));
    assert_ok(cuexec_stream_destroy(legacy));
    assert_ok(cuexec_stream_destroy(stream));
}

static cuexec_status double_byte(cuexec_status so_far, void *byte)
{
    if (so_far == CUEXEC_OK)
        *(unsigned char *)byte *= 2;
    return CUEXEC_OK;
}

static cuexec_status ignore_token(cuexec_status so_far, void *token)
{
    (void)so_far;
    (void)token;
    return CUEXEC_OK;
}

/* Two streams take turns to add one to a byte and double it, so its value shows their order. */
void scene_events(void)
{
    static unsigned char byte;
    static int64_t elapsed = -1;
    cuexec_stream *a = try_stream(), *b = try_stream();
    cuexec_kernel *kernel = try_increment();
    cuexec_event *event;
    ok(cuexec_event_new(fx.runtime, CUEXEC_EVENT_TIMING, &event));

    increment(a, kernel, &byte, 1);
    ok(cuexec_stream_sleep(a, 1));
    ok(cuexec_stream_record(a, event));
    ok(cuexec_stream_wait_event(b, event, 0));
    ok(cuexec_stream_host_fn(b, double_byte, &byte));
    increment(b, kernel, &byte, 1);
    ok(cuexec_stream_wait_stream(a, b, 0));
    ok(cuexec_stream_host_fn(a, double_byte, &byte));
    ok(cuexec_stream_host_fn_copy(a, ignore_token, CAPTURE));
    cuexec_future *turn = cuexec_stream_sync(a);
    ok(cuexec_stream_wait_future(b, turn, 0));
    cuexec_future_detach(turn);
    increment(b, kernel, &byte, 1);
    if (a && awaited(cuexec_stream_sync(b)))
        assert_int_equal(byte, 7);
    awaited(cuexec_event_sync(event));
    if (awaited(cuexec_event_elapsed(event, event, &elapsed)))
        assert_int_equal(elapsed, 0);

    ok(cuexec_stream_sleep(b, HOUR));
    if (b)
        cuexec_stream_cancel(b);
    assert_int_not_equal(cuexec_future_await(cuexec_stream_sync(b)), CUEXEC_OK);
    assert_ok(cuexec_event_destroy(event));
    assert_ok(cuexec_stream_destroy(a));
    assert_ok(cuexec_stream_destroy(b));
}
