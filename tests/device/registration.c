/* Registering a kernel changes nothing for the program's own CUDA calls. */
#include "support/driver.h"
#include "support/support.h"

#include "device/cuda/gpu.h"
#include "runtime/runtime.h"

TEST(the_limits_for_malloc_and_printf_can_be_set_until_the_first_launch, OWN_PROCESS)
{
    cuexec_kernel *heap = gpu_only(G_HEAP);
    gpu_only(G_PRINT);
    assert_ok(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 256 * MIB));
    assert_ok(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 16 * MIB));
    int *got = counter_new();
    assert_ok(launch_gpu_only(fx.stream, heap, got, 64));
    assert_ok(await_sync(fx.stream));
    assert_int_equal(*got, 1);
}

TEST(they_can_also_be_set_after_the_update_kernel_has_run, OWN_PROCESS | UNINSTRUMENTED)
{
    cuexec_stream *streams[] = {fx.stream, stream_named("other")};
    struct journal *journals[] = {journal_new(1), journal_new(1)};
    spy_load_update_kernel();
    for (uint64_t round = 0; round < 50; round++) {
        struct gate *gate = gate_owner();
        for (size_t i = 0; i < COUNT(streams); i++) {
            assert_ok(append_range(streams[i], journals[i], round, round + 12));
            cuexec_future_detach(cuexec_stream_sync(streams[i]));
        }
        gate_open(gate);
        assert_ok(await_runtime());
    }
    assert_int_not_equal(fx.runtime->device->lists_taken, 0);
    assert_ok(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 256 * MIB));
    assert_ok(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 16 * MIB));
}

TEST(the_limit_on_shared_memory_can_be_raised_further_after_registering, OWN_PROCESS)
{
    cuexec_kernel_options options = kernel_options(K_ROOMY);
    void *handle;
    assert_ok(cudaSetDevice(0));
    assert_ok(options.resolve(options.symbol, &handle));
    struct journal *journal = journal_new(2);
    uint64_t value = 0;
    cuexec_launch_options shape = shape_of(1, 1);
    shape.shared_bytes = ROOMY_SHARED_BYTES + KIB;
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, .sharedMemBytes = (unsigned)shape.shared_bytes};
    assert_ok(driver_set_attribute(handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   (int)shape.shared_bytes));
    assert_ok(driver_launch(handle, &config, (void *[]){&journal, &value}));
    assert_ok(cudaStreamSynchronize(NULL));
    assert_ok(launch(fx.stream, K_ROOMY, shape, journal, value));
    assert_ok(await_sync(fx.stream));
    assert_int_equal(journal->count, 2);
}

TEST(a_kernel_whose_grid_counts_clusters_runs_with_an_odd_grid)
{
    if (!have_clusters() || CUDART_VERSION < 13000)
        skip();
    cuexec_kernel *kernel = gpu_only(G_SIZED_BLOCKS);
    int *threads = counter_new();
    for (int round = 1; round <= 6; round++) {
        assert_ok(cuexec_stream_launch(fx.stream, kernel, (cuexec_dim3){3, 1, 1}, ONE, 0,
                                       (void *[]){&threads, &round}));
        assert_ok(await_sync(fx.stream));
        assert_int_equal(*threads, round * 3 * 2 * 32);
    }
}

TEST(a_function_that_is_null_is_refused)
{
    cuexec_kernel_options options = CUEXEC_KERNEL_OPTIONS_INIT;
    cuexec_kernel *kernel;
    CUfunction missing = NULL;
    options.symbol = CUEXEC_FUNCTION(missing);
    assert_invalid(cuexec_kernel_register(fx.runtime, &options, &kernel), "NULL");
}

static cuexec_status return_35(void *arg)
{
    (void)arg;
    return 35;
}

TEST(the_message_for_a_closures_code_offers_its_name_in_cuda)
{
    assert_fails(await_call(return_35, NULL), 35, CUEXEC_ORIGIN_CLOSURE,
                 "cudaErrorInsufficientDriver");
}

static cuexec_status take_pools_away(void *gpu)
{
    ((struct gpu *)gpu)->has_pools = ((struct gpu *)gpu)->has_host_pool = false;
    return CUEXEC_OK;
}

TEST(on_a_gpu_without_memory_pools_a_device_buffer_is_refused_with_that_reason)
{
    assert_ok(await_call(take_pools_away, gpu_of(fx.runtime->device)));
    cuexec_buffer *buffer;
    assert_refused(cuexec_buffer_new(fx.stream, KIB, &buffer), CUEXEC_E_UNSUPPORTED,
                   "no memory pools");
    pinned_buffer(KIB);
    assert_ok(await_sync(fx.stream));
}
