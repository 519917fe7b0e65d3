/* Opening a GPU, and its table of calls. */
#include "base/thread.h"
#include "device/cuda/gpu.h"
#include "device/open.h"

#include <stdlib.h>
#include <string.h>

/* A cudart runs on any driver of its own major version. The functions in gpu.h need 12.4. */
#define OLDEST_DRIVER GREATER(12040, CUDART_VERSION / 1000 * 1000)

static cuexec_status gpu_restore(struct device *device)
{
    struct gpu *gpu = gpu_of(device);
    /* This follows every closure, so one call shows both that the context is there and current. */
    unsigned long long id;
    bool current = !gpu->gone && !gpu->cuCtxGetId(NULL, &id) && id == gpu->context_id;
    if (!current && !cx_gpu_is_there(gpu))
        return cx_fail(CUEXEC_ORIGIN_DEVICE, cudaErrorContextIsDestroyed,
                       "the device was reset (cudaErrorContextIsDestroyed)");
    (void)cudaGetLastError();
    return current ? CUEXEC_OK : DRIVER(gpu, cuCtxSetCurrent, gpu->context);
}

static cuexec_status gpu_probe(struct device *device)
{
    cuexec_status status = gpu_restore(device);
    if (status != CUEXEC_OK)
        return status;
    cudaError_t state = cudaStreamQuery(gpu_of(device)->idle);
    return state == cudaErrorNotReady ? CUEXEC_OK : gpu_check((int)state, "the GPU");
}

static void gpu_abandon(struct device *device)
{
    cx_gpu_stream_sync(device, NULL);
    gpu_of(device)->gone = true;
}

static void gpu_close(struct device *device)
{
    struct gpu *gpu = gpu_of(device);
    if (gpu->idle)
        cx_gpu_stream_sync(device, NULL);
    cx_gpu_retired_free(gpu);
    cx_gpu_builtins_close(gpu);
    cx_gpu_memory_close(gpu);
    if (gpu->idle)
        RELEASE(gpu, cudaStreamDestroy, gpu->idle);
    if (gpu->last_node)
        RELEASE(gpu, cudaEventDestroy, gpu->last_node);
    free(gpu->capture.nodes);
    free(gpu->arg_pointers);
    free(gpu);
}

static const struct device_ops gpu_ops = {
    .close = gpu_close,
    .abandon = gpu_abandon,
    .restore = gpu_restore,
    .probe = gpu_probe,
    .map = cx_gpu_map,
    .unmap = cx_gpu_unmap,
    .stream_new = cx_gpu_stream_new,
    .stream_wrap = cx_gpu_stream_wrap,
    .stream_free = cx_gpu_stream_free,
    .stream_check = cx_gpu_stream_check,
    .stream_can_chain = cx_gpu_stream_can_chain,
    .stream_query = cx_gpu_stream_query,
    .stream_sync = cx_gpu_stream_sync,
    .fence = cx_gpu_fence,
    .kernel_load = cx_gpu_kernel_load,
    .update_load = cx_gpu_update_load,
    .launch = cx_gpu_launch,
    .reserve = cx_gpu_reserve,
    .chain_new = cx_gpu_chain_new,
    .chain_patch = cx_gpu_chain_patch,
    .chain_launch = cx_gpu_chain_launch,
    .chain_free = cx_gpu_chain_free,
    .event_new = cx_gpu_event_new,
    .event_record = cx_gpu_event_record,
    .event_wait = cx_gpu_event_wait,
    .event_query = cx_gpu_event_query,
    .event_elapsed = cx_gpu_event_elapsed,
    .event_free = cx_gpu_event_free,
    .memory_alloc = cx_gpu_memory_alloc,
    .memory_free = cx_gpu_memory_free,
    .memory_trim = cx_gpu_memory_trim,
    .memory_query = cx_gpu_memory_query,
    .pinned_alloc = cx_gpu_pinned_alloc,
    .pinned_free = cx_gpu_pinned_free,
    .memory_discard = cx_gpu_memory_discard,
    .locate = cx_gpu_locate,
    .copy = cx_gpu_copy,
    .fill = cx_gpu_fill,
    .capture_begin = cx_gpu_capture_begin,
    .capture_check = cx_gpu_capture_check,
    .capture_end = cx_gpu_capture_end,
    .graph_free = cx_gpu_graph_free,
    .instance_set = cx_gpu_instance_set,
    .instance_launch = cx_gpu_instance_launch,
    .instance_free = cx_gpu_instance_free,
};

const char *cx_cuda_absence(void)
{
    int version = 0;
    int count = 0;
    cudaError_t found = cudaDriverGetVersion(&version);
    if (found == cudaSuccess)
        found = version ? cudaGetDeviceCount(&count) : cudaErrorStubLibrary;
    if (found == cudaErrorStubLibrary)
        return "there is no CUDA driver";
    return found == cudaErrorNoDevice ? "the CUDA driver finds no GPU" : NULL;
}

static cuexec_status check_driver(struct gpu *gpu)
{
    int count = 0;
    cuexec_status status = CUDART(cudaDriverGetVersion, &gpu->driver_version);
    int version = gpu->driver_version;
    if (status == CUEXEC_OK && version < OLDEST_DRIVER)
        return cx_refuse(CUEXEC_E_NO_DEVICE, "the driver is for CUDA %d.%d, and %d.%d is needed",
                         version / 1000, version % 1000 / 10, OLDEST_DRIVER / 1000,
                         OLDEST_DRIVER % 1000 / 10);
    if (status == CUEXEC_OK)
        status = CUDART(cudaGetDeviceCount, &count);
    if (status == CUEXEC_OK && gpu->device.id >= count)
        return cx_refuse(CUEXEC_E_NO_DEVICE, "there is no such GPU: the driver finds %d", count);
    return status;
}

static cuexec_status find_functions(struct gpu *gpu)
{
    static const struct {
        const char *name;
        unsigned version;
        size_t offset;
    } wanted[] = {
#define X(name, version) {#name, version, offsetof(struct gpu, name)},
        DRIVER_FUNCTIONS(X)
#undef X
    };
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        void *function = NULL;
        cuexec_status status = cx_gpu_find_entry(wanted[i].name, wanted[i].version, &function);
        if (status != CUEXEC_OK)
            return status;
        if (!function)
            return cx_refuse(CUEXEC_E_NO_DEVICE, "the driver has no %s", wanted[i].name);
        memcpy((char *)gpu + wanted[i].offset, &function, sizeof function);
    }
    return CUEXEC_OK;
}

/* An attribute that cannot be read counts as 0, which refuses whatever depends on it. */
static unsigned attribute(struct gpu *gpu, CUdevice_attribute which)
{
    int value = 0;
    (void)gpu->cuDeviceGetAttribute(&value, which, gpu->device.id);
    return (unsigned)value;
}

static void read_limits(struct gpu *gpu)
{
    struct device *device = &gpu->device;
    device->max_grid = (cuexec_dim3){attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X),
                                     attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
                                     attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)};
    device->max_block = (cuexec_dim3){attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X),
                                      attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                                      attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)};
    device->max_shared_bytes =
        attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    gpu->architecture = 10 * attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                        attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    gpu->has_pools = attribute(gpu, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
    gpu->has_host_pool =
        gpu->driver_version >= HOST_POOLS_SINCE && attribute(gpu, HOST_POOLS_ATTRIBUTE);
    device->unpinning_waits = !gpu->has_host_pool;
    gpu->writes_words = attribute(gpu, CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS) &&
                        attribute(gpu, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
    CUstreamAttrValue usual = {0};
    (void)gpu->cuStreamGetAttribute(gpu->idle, CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP, &usual);
    gpu->usual_domains = usual.memSyncDomainMap;
}

static void find_stack(struct gpu *gpu)
{
    pthread_attr_t thread;
    void *start = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &thread) != 0)
        return;
    pthread_attr_getstack(&thread, &start, &size);
    pthread_attr_destroy(&thread);
    gpu->stack_start = (uintptr_t)start;
    gpu->stack_end = gpu->stack_start + size;
}

static cuexec_status start(struct gpu *gpu)
{
    /* In any other mode, this thread's calls would break a capture that another thread has begun.
     */
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cuexec_status status = check_driver(gpu);
    if (status == CUEXEC_OK)
        status = CUDART(cudaSetDevice, gpu->device.id);
    if (status == CUEXEC_OK)
        status = CUDART(cudaThreadExchangeStreamCaptureMode, &mode);
    if (status == CUEXEC_OK)
        status = find_functions(gpu);
    if (status == CUEXEC_OK)
        status = DRIVER(gpu, cuCtxGetCurrent, &gpu->context);
    if (status == CUEXEC_OK)
        status = DRIVER(gpu, cuCtxGetId, gpu->context, &gpu->context_id);
    if (status == CUEXEC_OK)
        status = CUDART(cudaStreamCreateWithFlags, &gpu->idle, cudaStreamNonBlocking);
    if (status == CUEXEC_OK)
        status = CUDART(cudaEventCreateWithFlags, &gpu->last_node, cudaEventDisableTiming);
    return status;
}

cuexec_status cx_cuda_open(int ordinal, struct device **out)
{
    struct gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return cx_refuse_in("starting a GPU", CUEXEC_E_NO_MEMORY);
    gpu->device = (struct device){.ops = &gpu_ops, .id = ordinal};
    gpu->arg_pointers = malloc(MAX_PARAMS * sizeof(void *));
    if (gpu->arg_pointers ? start(gpu) : cx_refuse_in("malloc", CUEXEC_E_NO_MEMORY)) {
        gpu_close(&gpu->device);
        return cx_explain("starting GPU %d", ordinal);
    }
    read_limits(gpu);
    find_stack(gpu);
    cx_name_code = cx_gpu_name_code;
    *out = &gpu->device;
    return CUEXEC_OK;
}
