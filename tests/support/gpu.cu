/* The test kernels, which kernel_abi.h describes, and the calls that need their cudart. */
#include "gpu.h"

#include <cooperative_groups.h>
#include <cuexec/cuexec.h>

#define GATE_TIMEOUT_NS 10000000000ull

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
#define IN_CLUSTERS __cluster_dims__(CLUSTER_BLOCKS, 1, 1)
#else
#define IN_CLUSTERS
#endif

const void *nested_symbol();                  /* nested.cu */
const void *gpu_only_symbol(gpu_only_kernel); /* gpu_only.cu */

static __device__ bool is_first_thread()
{
    return (blockIdx.x | blockIdx.y | blockIdx.z | threadIdx.x | threadIdx.y | threadIdx.z) == 0;
}

static __device__ cuexec_dim3 plain(dim3 extent)
{
    return {extent.x, extent.y, extent.z};
}

static __device__ cuexec_dim3 cluster_extent()
{
#if __CUDA_ARCH__ >= 900
    return plain(__clusterDim());
#else
    return {1, 1, 1};
#endif
}

static __device__ void append_stamp(journal *log, uint64_t value)
{
    extern __shared__ unsigned char shared[];
    if (!is_first_thread())
        return;
    unsigned shared_bytes;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared_bytes));
    if (shared_bytes > 0) /* faults unless the memory is really there */
        static_cast<volatile unsigned char *>(shared)[shared_bytes - 1] = 1;
    journal_append(log,
                   stamp(value, plain(gridDim), plain(blockDim), cluster_extent(), shared_bytes));
}

static __device__ uint64_t device_ns()
{
    uint64_t ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

/* It may be launched as a dependent one. */
__global__ void append_kernel(journal *log, uint64_t value)
{
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
#endif
    if (is_first_thread())
        journal_append(log, value);
}

__global__ void stamp_kernel(journal *log, uint64_t value)
{
    append_stamp(log, value);
}

__global__ void roomy_kernel(journal *log, uint64_t value)
{
    append_stamp(log, value);
}

__global__ void IN_CLUSTERS cluster_kernel(journal *log, uint64_t value)
{
    append_stamp(log, value);
}

__global__ void cooperative_kernel(journal *log, uint64_t value)
{
    cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    if (!grid.is_valid())
        return;
    grid.sync();
    if (is_first_thread())
        journal_append(log, value);
}

/* __grid_constant__ keeps the argument off the stack, which the driver would stall to enlarge. */
__global__ void wide_kernel(journal *log, const __grid_constant__ wide words)
{
    if (is_first_thread())
        journal_append(log, wide_digest(&words));
}

__global__ void ragged_kernel(uint8_t tiny, journal *log, uint16_t small, pair both, uint32_t last)
{
    if (is_first_thread())
        append_ragged(log, tiny, small, both, last);
}

__global__ void empty_kernel()
{
}

__global__ void trap_kernel(journal *log, uint64_t value)
{
    if (value == TRAP_VALUE)
        __trap();
    else if (is_first_thread())
        journal_append(log, value);
}

__global__ void gate_kernel(gate_flags *flags)
{
    uint64_t start = device_ns();
    flags->reached = true;
    __threadfence_system();
    while (!flags->open && !flags->expired) {
        __nanosleep(20000);
        if (device_ns() - start > GATE_TIMEOUT_NS)
            flags->expired = true;
    }
}

__global__ void add_kernel(unsigned char *dst, const unsigned char *src, size_t size,
                           unsigned char addend)
{
    add_bytes(dst, src, size, addend, blockIdx.x * blockDim.x + threadIdx.x,
              gridDim.x * blockDim.x);
}

static const void *symbol_of(kernel_id id)
{
    /* In the order of enum kernel_id. */
    const void *symbols[] = {
        (const void *)append_kernel,      (const void *)stamp_kernel,   (const void *)roomy_kernel,
        (const void *)cooperative_kernel, (const void *)wide_kernel,    (const void *)ragged_kernel,
        (const void *)empty_kernel,       (const void *)trap_kernel,    (const void *)gate_kernel,
        (const void *)add_kernel,         (const void *)cluster_kernel, nested_symbol(),
    };
    static_assert(sizeof symbols / sizeof *symbols == KERNEL_COUNT, "a kernel has no symbol");
    return symbols[id];
}

static void *pin(size_t size)
{
    void *memory;
    return cudaHostAlloc(&memory, size, cudaHostAllocMapped) == cudaSuccess ? memory : nullptr;
}

static void unpin(void *memory)
{
    cudaFreeHost(memory);
}

static cuexec_status launch(void *native, kernel_id id, void **args)
{
    return cudaLaunchKernel(symbol_of(id), 1, 1, args, 0, static_cast<cudaStream_t>(native));
}

static cuexec_status try_malloc(size_t size)
{
    void *memory;
    cudaError_t status = cudaMalloc(&memory, size);
    return status == cudaSuccess ? cudaFree(memory) : status;
}

static cuexec_status set_window(void *native, void *bytes)
{
    cudaStreamAttrValue value = {};
    if (bytes)
        value.accessPolicyWindow = {bytes, 16, 1, cudaAccessPropertyStreaming,
                                    cudaAccessPropertyStreaming};
    return cudaStreamSetAttribute(static_cast<cudaStream_t>(native),
                                  cudaStreamAttributeAccessPolicyWindow, &value);
}

static cuexec_status set_limit_and_carveout(size_t stack_bytes, kernel_id id, size_t percent)
{
    return cudaDeviceSetLimit(cudaLimitStackSize, stack_bytes) ||
           cudaFuncSetAttribute(symbol_of(id), cudaFuncAttributePreferredSharedMemoryCarveout,
                                (int)percent);
}

static cuexec_status last_error()
{
    return cudaGetLastError();
}

static cuexec_status reset()
{
    cudaError_t status = cudaSetDevice(0);
    return status == cudaSuccess ? cudaDeviceReset() : status;
}

const test_gpu *gpu_find(const char **why)
{
    int has_clusters = 0;
    cudaError_t status = cudaDeviceGetAttribute(&has_clusters, cudaDevAttrClusterLaunch, 0);
    *why = cudaGetErrorString(status);
    static const test_gpu found = {
        has_clusters != 0,
        cuexec_cuda_resolve,
        symbol_of,
        gpu_only_symbol,
        pin,
        unpin,
        launch,
        try_malloc,
        set_window,
        set_limit_and_carveout,
        last_error,
        reset,
    };
    return status == cudaSuccess ? &found : nullptr;
}
