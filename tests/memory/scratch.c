/* Scratch memory, in closures of each kind and on other threads. */
#include "support/support.h"

#include <string.h>

#define PER_THREAD ((void *)2) /* cudaStreamPerThread */

struct detour {
    unsigned char *dst;
    const unsigned char *src;
    size_t size;
};

static cuexec_status add_on_host(void *arg)
{
    const struct detour *step = arg;
    add_bytes(step->dst, step->src, step->size, 1, 0, 1);
    return CUEXEC_OK;
}

static cuexec_status add_one(void *native, struct detour step)
{
    if (fx.gpu)
        return fx.gpu->launch(native, K_ADD,
                              (void *[]){&step.dst, &step.src, &step.size, &(unsigned char){1}});
    return cuexec_host_enqueue(native, add_on_host,
                               memcpy(memory_new(sizeof step), &step, sizeof step));
}

/* Adds 1 to each byte, and then 1 again, by way of scratch memory. */
static cuexec_status add_twice(void *native, void *arg)
{
    const struct detour *detour = arg;
    void *scratch;
    cuexec_status status = cuexec_scratch_new(NULL, native, detour->size, &scratch);
    if (status == CUEXEC_OK)
        status = add_one(native, (struct detour){scratch, detour->src, detour->size});
    if (status == CUEXEC_OK)
        status = add_one(native, (struct detour){detour->dst, scratch, detour->size});
    return status == CUEXEC_OK ? cuexec_scratch_free(NULL, native, scratch) : status;
}

static struct detour detour_new(size_t size)
{
    unsigned char *src = memory_new(size);
    memcpy(src, noise_new(size), size);
    return (struct detour){memory_new(size), src, size};
}

static void assert_added_twice(const struct detour *detour)
{
    assert_ok(await_sync(fx.stream));
    assert_bytes(detour->dst, bytes_plus(detour->src, detour->size, 2), detour->size);
    assert_int_equal(memory_now().in_use, 0);
    memset(detour->dst, 0, detour->size);
}

TEST(a_closure_gets_scratch_of_its_own_runtime_without_waiting_for_the_device)
{
    struct detour detour = detour_new(KIB);
    assert_ok(await_stream_call(fx.stream, add_twice, &detour));
    assert_added_twice(&detour);

    struct gate *gate = gate_stream(fx.stream);
    assert_ok(await_stream_call(fx.stream, add_twice, &detour));
    assert_gate_holds(gate, fx.stream);
    assert_added_twice(&detour);
}

TEST(batches_of_capturable_closures_can_use_scratch, UNINSTRUMENTED)
{
    struct detour detour = detour_new(KIB);
    spy_install();
    for (int round = 0; round < 6; round++) {
        struct gate *gate = gate_owner();
        for (int i = 0; i < 16; i++)
            cuexec_future_detach(cuexec_stream_call_capturable(fx.stream, add_twice, &detour));
        gate_open(gate);
        assert_added_twice(&detour);
    }
    assert_int_not_equal(spy_calls(SPY_capture_begin), 0);
}

static void repeat_cached(void)
{
    struct detour detour = detour_new(KIB);
    for (int round = 0; round < 12; round++) {
        assert_ok(cuexec_stream_call_cached(fx.stream, add_twice, &detour, sizeof detour));
        assert_added_twice(&detour);
    }
}

TEST(a_cached_closure_has_its_scratch_at_each_launch)
{
    spy_install();
    repeat_cached();
    assert_int_equal(spy_calls(SPY_memory_alloc), 1);
}

TEST(the_checking_mode_lets_a_cached_closure_have_new_scratch)
{
    fixture_start_checking();
    repeat_cached();
    assert_int_equal(logged(CUEXEC_LOG_WARNING, "cannot be compared"), 1);
}

static cuexec_status capture_detour(cuexec_stream *stream, void *detour)
{
    cuexec_future_detach(cuexec_stream_call_capturable(stream, add_twice, detour));
    return CUEXEC_OK;
}

TEST(a_replay_keeps_its_scratch_when_its_graph_is_destroyed)
{
    struct detour detour = detour_new(KIB);
    cuexec_graph *graph = graph_new();
    assert_ok(await_capture(graph, capture_detour, &detour));
    assert_ok(await_replay(fx.stream, graph));
    assert_added_twice(&detour);

    struct gate *gate = gate_stream(fx.stream);
    assert_ok(cuexec_stream_launch_graph(fx.stream, graph));
    assert_ok(await_flush(fx.stream));
    graph_destroy(graph);
    assert_ok(await_call(do_nothing, NULL));
    gate_open(gate);
    assert_added_twice(&detour);
}

static cuexec_status free_at_second_try(void *native, void *arg)
{
    (void)arg;
    void *scratch;
    cuexec_status status = cuexec_scratch_new(NULL, native, KIB, &scratch);
    if (status == CUEXEC_OK && cuexec_scratch_free(NULL, PER_THREAD, scratch) == CUEXEC_OK)
        return OWN_CODE;
    return status == CUEXEC_OK ? cuexec_scratch_free(NULL, native, scratch) : status;
}

TEST(a_refused_free_can_be_tried_again_under_capture)
{
    assert_ok(cuexec_stream_call_cached(fx.stream, free_at_second_try, NULL, 0));
    assert_ok(await_sync(fx.stream));
    assert_int_equal(memory_now().in_use, 0);
}

static cuexec_status fail_around_scratch(void *native, void *arg)
{
    (void)arg;
    cuexec_status own = cuexec_fail(OWN_CODE, OWN_MESSAGE);
    void *scratch;
    cuexec_status status = cuexec_scratch_new(NULL, native, KIB, &scratch);
    if (status == CUEXEC_OK)
        status = cuexec_scratch_free(NULL, native, scratch);
    return status == CUEXEC_OK ? own : status;
}

TEST(scratch_under_capture_leaves_the_last_error_alone)
{
    assert_ok(cuexec_stream_call_cached(fx.stream, fail_around_scratch, NULL, 0));
    assert_own_failure(await_sync(fx.stream));
}

TEST(scratch_shares_the_limit_with_buffers_and_running_out_names_the_sizes)
{
    fixture_start_limited(MIB);
    void *native = native_of(fx.stream), *scratch, *refused = &scratch;
    cuexec_buffer *buffer;
    assert_ok(cuexec_scratch_new(fx.runtime, native, MIB - KIB, &scratch));
    assert_int_equal((uintptr_t)scratch % 256, 0);
    assert_int_equal(memory_now().in_use, MIB - KIB);
    assert_refused(cuexec_buffer_new(fx.stream, 2 * KIB, &buffer), CUEXEC_E_NO_MEMORY, "2048");
    assert_refused(cuexec_scratch_new(fx.runtime, native, 2 * KIB, &refused), CUEXEC_E_NO_MEMORY,
                   "cannot allocate 2048 bytes");
    assert_null(refused);
    assert_ok(cuexec_scratch_free(fx.runtime, native, scratch));
    device_buffer(fx.stream, MIB);
}

TEST(scratch_does_not_take_the_room_that_an_allocation_waits_for)
{
    fixture_start_limited(4 * MIB);
    cuexec_stream *waiter = stream_named("waiter"), *other = stream_named("other");
    void *native = native_of(other), *scratch;
    cuexec_buffer *first = device_buffer(fx.stream, 2 * MIB), *second;
    struct gate *gate = gate_stream(fx.stream);
    buffer_free(first);
    cuexec_future *allocated = cuexec_buffer_new_async(waiter, 3 * MIB, &second);
    assert_ok(await_call(do_nothing, NULL));
    assert_pending(allocated);
    assert_refused(cuexec_scratch_new(fx.runtime, native, 2 * MIB, &scratch), CUEXEC_E_NO_MEMORY,
                   "earlier allocations wait");
    gate_open(gate);
    assert_ok(cuexec_future_await(allocated));
    assert_ok(cuexec_buffer_free(second));
}

TEST(bad_input_is_refused_and_loses_nothing)
{
    void *scratch = &scratch;
    assert_ok(cuexec_scratch_new(fx.runtime, NULL, 0, &scratch));
    assert_null(scratch);
    assert_ok(cuexec_scratch_free(fx.runtime, NULL, NULL));
    assert_invalid(cuexec_scratch_new(fx.runtime, NULL, 1, NULL), "out");
    assert_refused(cuexec_scratch_new(fx.runtime, NULL, SIZE_MAX, &scratch), CUEXEC_E_NO_MEMORY,
                   "cuexec_scratch_new");

    assert_ok(cuexec_scratch_new(fx.runtime, NULL, KIB, &scratch));
    assert_invalid(cuexec_scratch_free(fx.runtime, PER_THREAD, scratch), "cudaStreamPerThread");
    assert_invalid(cuexec_scratch_free(fx.runtime, NULL, (char *)scratch + 1), "not scratch");
    assert_invalid(cuexec_scratch_free(other_runtime(), NULL, scratch), "not scratch");
    assert_ok(cuexec_scratch_free(fx.runtime, NULL, scratch));
    assert_invalid(cuexec_scratch_free(fx.runtime, NULL, scratch), "not scratch");
}

static cuexec_status keep_scratch(void *native, void *out)
{
    return cuexec_scratch_new(NULL, native, KIB, out);
}

TEST(a_closure_gets_scratch_while_its_runtime_closes_and_that_frees_it)
{
    void *scratch = NULL;
    struct gate *gate = gate_owner();
    cuexec_future *call = cuexec_stream_call(fx.stream, keep_scratch, &scratch);
    struct thread *stopping = fixture_begin_stopping();
    gate_open(gate);
    assert_ok(thread_join(stopping));
    assert_ok(cuexec_future_await(call));
    assert_non_null(scratch);
}
