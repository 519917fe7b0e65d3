/* Living beside the program's own CUDA calls. This file calls the shared cudart, as the library
 * does; fx.gpu reaches a static one. */
#include "support/driver.h"
#include "support/support.h"

#include <cuexec/cuda.h>

#define PEBIBYTE ((size_t)1 << 50)

/* Also makes it current on this thread. */
static CUcontext primary_context(void)
{
    assert_ok(cudaSetDevice(0));
    CUcontext context;
    assert_ok(CU(cuCtxGetCurrent, 4000)(&context));
    return context;
}

static cuexec_status get_context(void *context)
{
    return CU(cuCtxGetCurrent, 4000)(context);
}

static cuexec_status set_context(void *context)
{
    return CU(cuCtxSetCurrent, 4000)(context);
}

static cuexec_status set_context_on_stream(void *native, void *context)
{
    (void)native;
    return set_context(context);
}

static void assert_owner_uses(CUcontext expected)
{
    CUcontext context = NULL;
    assert_ok(await_call(get_context, &context));
    assert_ptr_equal(context, expected);
    assert_ok(launch_empty(fx.stream));
    assert_ok(await_sync(fx.stream));
}

TEST(closures_get_the_primary_context_whatever_the_one_before_made_current)
{
    CUcontext primary = primary_context();
    assert_owner_uses(primary);
    assert_ok(await_call(set_context, NULL));
    assert_owner_uses(primary);
    assert_ok(await_stream_call(fx.stream, set_context_on_stream, NULL));
    assert_owner_uses(primary);
}

TEST(another_context_does_not_stay_current_and_its_streams_cannot_be_wrapped)
{
    CUcontext primary = primary_context();
    CUcontext other;
    cudaStream_t foreign;
    assert_ok(CU(cuCtxCreate, 3020)(&other, 0, 0));
    assert_ok(cudaStreamCreate(&foreign));
    assert_ok(await_call(set_context, other));
    assert_owner_uses(primary);

    cuexec_stream *wrapper;
    assert_invalid(cuexec_stream_wrap(fx.runtime, foreign, NULL, &wrapper), "context");
    assert_ok(cudaStreamDestroy(foreign));
    assert_ok(CU(cuCtxDestroy, 4000)(other));
    assert_ok(set_context(primary));
}

struct settings {
    size_t stack, heap;
    uint64_t release_threshold;
    unsigned flags;
    enum cudaFuncCache cache;
};

static struct settings device_settings(void)
{
    struct settings now = {0};
    cudaMemPool_t pool;
    assert_ok(cudaDeviceGetLimit(&now.stack, cudaLimitStackSize));
    assert_ok(cudaDeviceGetLimit(&now.heap, cudaLimitMallocHeapSize));
    assert_ok(cudaDeviceGetMemPool(&pool, 0));
    assert_ok(
        cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &now.release_threshold));
    assert_ok(cudaGetDeviceFlags(&now.flags));
    /* The driver raises this flag with the first graph. What it asks for is always on anyway. */
    now.flags &= ~(unsigned)cudaDeviceLmemResizeToMax;
    assert_ok(cudaDeviceGetCacheConfig(&now.cache));
    return now;
}

/* In a fresh process, where no earlier runtime can have changed them. */
TEST(a_runtime_changes_no_setting_of_the_device_and_leaves_its_memory, NO_RUNTIME | OWN_PROCESS)
{
    void *memory;
    assert_ok(cudaMalloc(&memory, 64));
    struct settings before = device_settings();
    fixture_start(fixture_options());
    fixture_stop();
    struct settings after = device_settings();
    assert_memory_equal(&before, &after, sizeof before);
    assert_ok(cudaMemset(memory, 0, 64));
    assert_ok(cudaFree(memory));
}

static cuexec_status overask_the_static_cudart(void *refusal)
{
    *(cuexec_status *)refusal = fx.gpu->try_malloc(PEBIBYTE);
    return CUEXEC_OK;
}

static cuexec_status overask_the_shared_cudart(void *refusal)
{
    void *memory;
    *(cuexec_status *)refusal = cudaMalloc(&memory, PEBIBYTE);
    return CUEXEC_OK;
}

static cuexec_status launch_and_read_last_errors(void *native, void *journal)
{
    native_append(native, journal, 0);
    cuexec_status status = fx.gpu->last_error();
    return status != CUEXEC_OK ? status : (cuexec_status)cudaGetLastError();
}

TEST(a_last_error_that_a_closure_ignores_is_logged_and_does_not_reach_the_next)
{
    cuexec_fn overask[] = {overask_the_static_cudart, overask_the_shared_cudart};
    for (size_t i = 0; i < COUNT(overask); i++) {
        cuexec_status refusal = CUEXEC_OK;
        assert_ok(await_call(overask[i], &refusal));
        assert_status(refusal, cudaErrorMemoryAllocation);
        assert_ok(await_stream_call(fx.stream, launch_and_read_last_errors, journal_new(1)));
        assert_ok(await_sync(fx.stream));
        assert_ok(cuexec_runtime_health(fx.runtime));
        assert_int_equal(logged(CUEXEC_LOG_WARNING, "CUDA error 2"), i + 1);
    }
}

TEST(a_stream_is_non_blocking_and_has_its_priority_clamped)
{
    int least, greatest;
    assert_ok(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    const int cases[][2] = {{0, 0}, {greatest, greatest}, {-1000, greatest}, {1000, least}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        cuexec_stream_options options = CUEXEC_STREAM_OPTIONS_INIT;
        options.priority = cases[i][0];
        cudaStream_t native = native_of(stream_with(options));
        int priority;
        unsigned flags;
        assert_ok(cudaStreamGetPriority(native, &priority));
        assert_ok(cudaStreamGetFlags(native, &flags));
        assert_int_equal(priority, cases[i][1]);
        assert_int_equal(flags, cudaStreamNonBlocking);
    }
}

TEST(a_stream_of_the_programs_can_be_wrapped_and_outlives_the_runtime)
{
    cudaStream_t native;
    assert_ok(cudaStreamCreate(&native));
    struct journal *journal = journal_new(3);
    cuexec_stream *wrapper = stream_around(native);
    assert_ok(native_append(native, journal, 0));
    assert_ok(append(wrapper, journal, 1));
    stream_destroy(wrapper);
    fixture_stop();
    assert_ok(native_append(native, journal, 2));
    assert_ok(cudaStreamSynchronize(native));
    assert_ok(cudaStreamDestroy(native));
    assert_journal(journal, 0, 1, 2);
}

TEST(a_kernel_can_be_registered_by_its_handle_alone)
{
    cuexec_kernel_options options = CUEXEC_KERNEL_OPTIONS_INIT;
    void *handle;
    assert_ok(fx.gpu->resolve(fx.gpu->symbol(K_APPEND), &handle));
    options.symbol = handle;
    cuexec_kernel *registered;
    cuexec_stream *stream;
    assert_ok(cuexec_kernel_register(other_runtime(), &options, &registered));
    assert_ok(cuexec_stream_new(other_runtime(), NULL, &stream));

    struct journal *journal = journal_new(1);
    void *args[] = {&journal, &(uint64_t){7}};
    assert_ok(cuexec_stream_launch(stream, registered, ONE, ONE, 0, args));
    assert_invalid(cuexec_stream_launch(stream, registered, ONE, ONE, 0, NULL), "append_kernel");
    assert_status(await_sync(stream), CUEXEC_E_INVALID);
    assert_ok(cuexec_stream_destroy(stream));
    assert_journal(journal, 7);
}

static cuexec_status begin_capture(void *native, void *journal)
{
    cuexec_status status = cudaStreamBeginCapture(native, cudaStreamCaptureModeGlobal);
    return status == CUEXEC_OK ? native_append(native, journal, 7) : status;
}

static cuexec_status capture_and_replay(void *native, void *journal)
{
    cudaGraph_t graph = NULL;
    cudaGraphExec_t exec = NULL;
    if (begin_capture(native, journal) || cudaStreamEndCapture(native, &graph) ||
        cudaGraphInstantiate(&exec, graph, 0) || cudaGraphLaunch(exec, native) ||
        cudaGraphExecDestroy(exec) || cudaGraphDestroy(graph))
        return cuexec_fail(OWN_CODE, "%s", cudaGetErrorName(cudaGetLastError()));
    return CUEXEC_OK;
}

TEST(a_closure_can_capture_its_stream)
{
    struct journal *journal = journal_new(3);
    assert_ok(append(fx.stream, journal, 6));
    cuexec_future *capture = cuexec_stream_call(fx.stream, capture_and_replay, journal);
    assert_ok(append(fx.stream, journal, 8));
    assert_ok(cuexec_future_await(capture));
    assert_ok(await_sync(fx.stream));
    assert_journal(journal, 6, 7, 8);
}

TEST(a_capture_that_a_closure_leaves_open_is_discarded_and_fails_the_stream)
{
    struct journal *journal = journal_new(2);
    assert_invalid(await_stream_call(fx.stream, begin_capture, journal), "capture");
    assert_invalid(await_sync(fx.stream), "capture");
    assert_ok(cuexec_stream_recover(fx.stream));
    assert_ok(append(fx.stream, journal, 8));
    assert_ok(await_sync(fx.stream));
    assert_journal(journal, 8);
}

TEST(a_capture_on_another_thread_survives_the_loading_of_the_update_kernel)
{
    cudaStream_t captured;
    cudaGraph_t graph;
    assert_ok(cudaStreamCreateWithFlags(&captured, cudaStreamNonBlocking));
    assert_ok(begin_capture(captured, journal_new(1)));
    spy_load_update_kernel();
    assert_ok(cudaStreamEndCapture(captured, &graph));
    assert_ok(cudaGraphDestroy(graph));
    assert_ok(cudaStreamDestroy(captured));
}

/* Each capture stays open while the owner launches, fuses and writes a fence; the first also
 * until it has probed the device for an overdue sync. */
TEST(a_thousand_captures_in_global_mode_survive_pending_futures)
{
    spy_install();
    cudaStream_t captured;
    assert_ok(cudaStreamCreateWithFlags(&captured, cudaStreamNonBlocking));
    cuexec_stream *busy = stream_named("busy");
    struct journal *journal = journal_new(1);
    struct gate *gate = gate_stream(fx.stream);
    cuexec_future *pending = cuexec_stream_sync(fx.stream);
    for (int round = 0; round < 1000; round++) {
        assert_ok(begin_capture(captured, journal));
        size_t probes = spy_calls(SPY_probe);
        assert_ok(launch_empty(busy));
        assert_ok(await_sync(busy));
        if (round == 0)
            assert_eventually(cuexec_future_wait_for(pending, MILLISECOND) == CUEXEC_PENDING &&
                              spy_calls(SPY_probe) > probes + 1);
        cudaGraph_t graph;
        assert_ok(cudaStreamEndCapture(captured, &graph));
        assert_ok(cudaGraphDestroy(graph));
    }
    gate_open(gate);
    assert_ok(cuexec_future_await(pending));
    assert_ok(cudaStreamDestroy(captured));
    assert_int_equal(journal->count, 0);
}

TEST(somebody_elses_capture_of_a_shared_handle_delays_a_flush_and_fails_nothing)
{
    spy_install();
    cudaStream_t shared;
    assert_ok(cudaStreamCreateWithFlags(&shared, cudaStreamNonBlocking));
    cuexec_stream *stream = stream_around(shared);
    struct journal *journal = journal_new(1);
    assert_ok(cuexec_future_await(call_append(stream, journal, 1)));

    assert_ok(cudaStreamBeginCapture(shared, cudaStreamCaptureModeRelaxed));
    size_t checks = spy_calls(SPY_stream_check);
    cuexec_future *flush = cuexec_stream_flush(stream);
    assert_eventually(spy_calls(SPY_stream_check) > checks + 4);
    assert_status(cuexec_future_poll(flush), CUEXEC_PENDING);
    cudaGraph_t graph;
    assert_ok(cudaStreamEndCapture(shared, &graph));
    assert_ok(cudaGraphDestroy(graph));

    assert_ok(cuexec_future_await(flush));
    assert_ok(await_sync(stream));
    assert_ok(cuexec_runtime_health(fx.runtime));
    assert_journal(journal, 1);
    stream_destroy(stream);
    assert_ok(cudaStreamDestroy(shared));
}
