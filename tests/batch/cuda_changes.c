/* What a direct launch takes from its kernel, its stream or its context, and a graph would keep. */
#include "device/cuda/gpu.h"
#include "runtime/runtime.h"
#include "support/driver.h"
#include "support/support.h"

#include <stdio.h>

enum {
    ROUNDS_TO_LEARN = 6,
    BATCH = 8,
    DEEP = 200,
};

/* Returns what the kernel has written, once its launches come from a cached graph. Patching in a
 * new argument would refresh a stale node, so `out` stays the same. */
static int warm(cuexec_kernel *kernel, int *out, int n)
{
    uint64_t before = stats_now().launches_fused;
    for (int round = 0; round < ROUNDS_TO_LEARN; round++) {
        assert_ok(launch_gpu_only(fx.stream, kernel, out, n));
        assert_ok(await_sync(fx.stream));
    }
    assert_true(stats_now().launches_fused > before);
    return *out;
}

/* Versions differ in size. Otherwise new code takes the old one's place, and a stale graph works.
 */
static const char *ptx_of(int version)
{
    static char ptx[16384];
    char *end = ptx + sprintf(ptx, ".version 8.0\n.target sm_75\n.address_size 64\n"
                                   ".visible .entry versioned(.param .u64 out, .param .u32 n) {\n"
                                   ".reg .b64 %%r; ld.param.u64 %%r, [out];\n");
    for (int i = version % 3 * 150; i >= 0; i--)
        end += sprintf(end, "st.volatile.u32 [%%r], %d;\n", version + i);
    sprintf(end, "ret; }");
    return ptx;
}

static cuexec_kernel *register_handle(const void *handle)
{
    cuexec_kernel_options options = CUEXEC_KERNEL_OPTIONS_INIT;
    cuexec_kernel *kernel;
    options.symbol = handle;
    assert_ok(cuexec_kernel_register(fx.runtime, &options, &kernel));
    return kernel;
}

TEST(a_kernel_that_is_loaded_again_runs_its_new_code_whether_or_not_it_was_unregistered)
{
    int *out = counter_new();
    for (int version = 1; version <= 24; version++) {
        CUlibrary library;
        CUkernel handle;
        assert_ok(
            CU(cuLibraryLoadData, 12000)(&library, ptx_of(version), NULL, NULL, 0, NULL, NULL, 0));
        assert_ok(CU(cuLibraryGetKernel, 12000)(&handle, library, "versioned"));
        cuexec_kernel *kernel = register_handle(handle);
        assert_int_equal(warm(kernel, out, 0), version);
        if (version > 16)
            assert_ok(cuexec_kernel_unregister(kernel));
        assert_ok(CU(cuLibraryUnload, 12000)(library));
    }
}

TEST(a_function_of_a_module_can_be_registered_and_loaded_again)
{
    assert_ok(cudaSetDevice(0));
    int *out = counter_new();
    for (int version = 1; version <= 4; version++) {
        CUmodule module;
        CUfunction function;
        assert_ok(CU(cuModuleLoadData, 2000)(&module, ptx_of(version)));
        assert_ok(CU(cuModuleGetFunction, 2000)(&function, module, "versioned"));
        cuexec_kernel *kernel = register_handle(CUEXEC_FUNCTION(function));
        assert_int_equal(warm(kernel, out, 0), version);
        assert_ok(cuexec_kernel_unregister(kernel));
        assert_ok(CU(cuModuleUnload, 2000)(module));
    }
}

struct launch {
    void *handle;
    int *out;
    int n;
    unsigned cluster;
};

static cuexec_status launch_natively(void *native, void *arg)
{
    struct launch *launch = arg;
    CUlaunchAttribute cluster = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {launch->cluster, 1, 1}};
    CUlaunchConfig config = {8, 1, 1, 1, 1, 1, 0, native, &cluster, launch->cluster > 1};
    return driver_launch(launch->handle, &config, (void *[]){&launch->out, &launch->n});
}

/* Holds the stream, and not the owner: a plain closure would drop the cached instance. */
static int run_batch(struct launch launch)
{
    struct promise hold = promise_new();
    uint64_t before = stats_now().graphs_launched;
    launch.out = counter_new();
    assert_ok(cuexec_stream_wait_future(fx.stream, hold.future, 0));
    for (int i = 0; i < BATCH; i++)
        cuexec_future_detach(cuexec_stream_call_capturable(fx.stream, launch_natively, &launch));
    promise_keep(hold);
    assert_ok(await_sync(fx.stream));
    assert_true(stats_now().graphs_launched > before);
    return *launch.out;
}

static cuexec_status capture_launch(cuexec_stream *stream, void *launch)
{
    cuexec_future_detach(cuexec_stream_call(stream, launch_natively, launch));
    return CUEXEC_OK;
}

TEST(batches_and_graphs_run_with_the_cluster_size_of_their_latest_capture)
{
    if (!have_clusters())
        skip();
    cuexec_graph *graph = graph_new();
    struct launch launch = {gpu_only_handle(G_CLUSTER_SIZE), counter_new(), 0, 0};
    for (size_t i = 0; i < 5; i++) {
        launch.cluster = (unsigned[]){2, 4, 1, 8, 2}[i];
        assert_int_equal(run_batch(launch), launch.cluster);
        assert_ok(await_capture(graph, capture_launch, &launch));
        assert_ok(await_replay(fx.stream, graph));
        assert_int_equal(*launch.out, launch.cluster);
    }
}

TEST(a_cluster_size_that_is_set_on_a_batched_kernel_takes_effect, OWN_PROCESS)
{
    if (!have_clusters())
        skip();
    cuexec_kernel *kernel = gpu_only(G_CLUSTER_SIZE);
    int *out = counter_new();
    for (int round = 0; round < 2 * ROUNDS_TO_LEARN; round++) {
        for (int i = 0; round == ROUNDS_TO_LEARN && i < 3; i++)
            assert_ok(driver_set_attribute(gpu_only_handle(G_CLUSTER_SIZE),
                                           CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH + i,
                                           i ? 1 : 2));
        assert_ok(cuexec_stream_launch(fx.stream, kernel, (cuexec_dim3){4, 1, 1}, ONE, 0,
                                       (void *[]){&out, &round}));
        assert_ok(await_sync(fx.stream));
        assert_int_equal(*out, round < ROUNDS_TO_LEARN ? 1 : 2);
    }
}

static void raise_stack_limit(void)
{
    assert_ok(cudaDeviceSetLimit(cudaLimitStackSize, 48 * KIB));
}

TEST(a_chain_gets_a_stack_limit_that_was_raised_after_it_was_built, OWN_PROCESS)
{
    cuexec_kernel *kernel = gpu_only(G_DEEP);
    int *out = counter_new();
    assert_int_equal(warm(kernel, out, 2), 3);
    raise_stack_limit();
    assert_int_equal(warm(kernel, out, DEEP), DEEP * (DEEP + 1) / 2);
}

TEST(a_batch_and_a_replay_get_a_stack_limit_that_was_raised_after_their_first_launch, OWN_PROCESS)
{
    cuexec_graph *graph = graph_new();
    struct launch launch = {gpu_only_handle(G_DEEP), counter_new(), 2, 1};
    assert_ok(await_capture(graph, capture_launch, &launch));
    assert_ok(await_replay(fx.stream, graph));
    assert_int_equal(run_batch(launch), 3);
    raise_stack_limit();
    launch.n = DEEP;
    assert_int_equal(run_batch(launch), DEEP * (DEEP + 1) / 2);
    assert_ok(await_capture(graph, capture_launch, &launch));
    assert_ok(await_replay(fx.stream, graph));
    assert_int_equal(*launch.out, DEEP * (DEEP + 1) / 2);
}

struct attribute {
    cudaLaunchAttributeID id;
    cudaLaunchAttributeValue value;
};

static cuexec_status set_attribute(void *native, void *arg)
{
    const struct attribute *attribute = arg;
    return cudaStreamSetAttribute(native, attribute->id, &attribute->value);
}

static uint64_t launches_fused_of_a_few(void)
{
    uint64_t before = stats_now().launches_fused;
    for (int round = 0; round < ROUNDS_TO_LEARN; round++) {
        assert_ok(launch_empty(fx.stream));
        assert_ok(await_sync(fx.stream));
    }
    return stats_now().launches_fused - before;
}

TEST(launches_go_out_singly_while_their_stream_has_an_attribute_that_a_chain_would_lose)
{
    if (!have_clusters())
        skip();
    void *hot = cuexec_buffer_data(device_buffer(fx.stream, MIB));
    struct attribute attributes[][2] = {
        {{cudaLaunchAttributeAccessPolicyWindow,
          {.accessPolicyWindow = {hot, MIB, 1, cudaAccessPropertyStreaming,
                                  cudaAccessPropertyStreaming}}},
         {.id = cudaLaunchAttributeAccessPolicyWindow}},
        {{cudaLaunchAttributeMemSyncDomain, {.memSyncDomain = cudaLaunchMemSyncDomainRemote}},
         {.id = cudaLaunchAttributeMemSyncDomain}},
    };
    assert_true(launches_fused_of_a_few() > 0);
    for (int shared = 0; shared < 2; shared++) {
        for (size_t i = 0; i < 2 * COUNT(attributes); i++) {
            struct attribute *attribute = &attributes[i / 2][i % 2];
            assert_ok(shared ? set_attribute(native_of(fx.stream), attribute)
                             : await_stream_call(fx.stream, set_attribute, attribute));
            assert_int_equal(launches_fused_of_a_few(), i % 2 ? ROUNDS_TO_LEARN : 0);
        }
    }
}

TEST(a_launch_passes_on_any_attribute_of_cudas)
{
    if (!have_clusters())
        skip();
    int *sizes = memory_new(8 * sizeof *sizes);
    cuexec_kernel *sizer = gpu_only(G_CLUSTER_SIZE);
    struct gate *gate = gate_owner();
    for (unsigned i = 0; i < 8; i++) {
        cudaLaunchAttribute cluster = {.id = cudaLaunchAttributeClusterDimension,
                                       .val.clusterDim = {1 + i % 2, 1, 1}};
        cuexec_launch_options shape = shape_of(2, 1);
        shape.attributes = &cluster;
        shape.attribute_count = 1;
        assert_ok(cuexec_stream_launch_with(fx.stream, sizer, &shape,
                                            (void *[]){&(int *){&sizes[i]}, &(int){0}}));
    }
    gate_open(gate);
    assert_ok(await_sync(fx.stream));
    for (int i = 0; i < 8; i++)
        assert_int_equal(sizes[i], 1 + i % 2);
}

static cuexec_status pose_as_ampere(void *device)
{
    gpu_of(device)->architecture = 80;
    return CUEXEC_OK;
}

TEST(before_compute_capability_9_a_dependent_launch_starts_as_any_other, UNINSTRUMENTED)
{
    cuexec_buffer *buffer = buffer_holding(zeros_new(2 * sizeof(int)), 2 * sizeof(int));
    cuexec_kernel *relay = gpu_only(G_RELAY);
    cuexec_launch_options shape = shape_of(1, 1);
    shape.flags = CUEXEC_LAUNCH_DEPENDENT;
    assert_ok(await_call(pose_as_ampere, fx.runtime->device));
    for (int round = 0; round < ROUNDS_TO_LEARN; round++) {
        struct gate *gate = gate_owner();
        for (int i = 0; i < BATCH; i++)
            assert_ok(cuexec_stream_launch_with(
                fx.stream, relay, &shape, (void *[]){&(void *){cuexec_buffer_data(buffer)}, &i}));
        gate_open(gate);
        assert_ok(await_sync(fx.stream));
    }
    int runs_and_early_starts[2];
    assert_ok(cuexec_future_await(download(fx.stream, runs_and_early_starts, buffer)));
    assert_int_equal(runs_and_early_starts[0], ROUNDS_TO_LEARN * BATCH);
    assert_int_equal(runs_and_early_starts[1], 0);
    assert_true(stats_now().launches_single > 1 && stats_now().launches_fused >= BATCH);
}
