/* Telling whether two captures hold the same work. */
#include "device/cuda/gpu.h"

#include <stdlib.h>

static void digest_bytes(uint64_t *digest, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *digest = digest_add(*digest, ((const unsigned char *)bytes)[i]);
}

static void digest_numbers(uint64_t *digest, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        *digest = digest_add(*digest, numbers[i]);
}

#define DIGEST(digest, ...) \
    digest_numbers(digest, (uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))

static cuexec_status digest_kernel(struct gpu *gpu, CUgraphNode node, uint64_t *digest)
{
    CUDA_KERNEL_NODE_PARAMS params;
    cuexec_status status = DRIVER(gpu, cuGraphKernelNodeGetParams, node, &params);
    if (status != CUEXEC_OK)
        return status;
    DIGEST(digest, (uintptr_t)params.func, params.gridDimX, params.gridDimY, params.gridDimZ,
           params.blockDimX, params.blockDimY, params.blockDimZ, params.sharedMemBytes);
    CUkernelNodeAttrValue cluster = {0};
    CUkernelNodeAttrValue cooperative = {0};
    (void)gpu->cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &cluster);
    (void)gpu->cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &cooperative);
    DIGEST(digest, cluster.clusterDim.x, cluster.clusterDim.y, cluster.clusterDim.z,
           cooperative.cooperative != 0);
    if (params.extra && params.extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER &&
        params.extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE)
        digest_bytes(digest, params.extra[1], *(size_t *)params.extra[3]);
    if (!params.kernelParams)
        return CUEXEC_OK;
    struct device_kernel *kernel = cx_gpu_kernel_describe(gpu, params.func, "");
    if (!kernel)
        return CUEXEC_E_NO_MEMORY;
    for (size_t i = 0; i < kernel->param_count; i++)
        digest_bytes(digest, params.kernelParams[i], kernel->params[i].size);
    free(kernel);
    return CUEXEC_OK;
}

cuexec_status cx_gpu_digest_contents(struct gpu *gpu, CUgraphNode node, uint64_t *digest)
{
    enum cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
    CUDA_MEMCPY3D copy = {0};
    struct cudaMemsetParams fill = {0};
    cuexec_status status = CUDART(cudaGraphNodeGetType, node, &type);
    if (type == cudaGraphNodeTypeKernel)
        status = digest_kernel(gpu, node, digest);
    else if (type == cudaGraphNodeTypeMemcpy)
        status = DRIVER(gpu, cuGraphMemcpyNodeGetParams, node, &copy);
    else if (type == cudaGraphNodeTypeMemset)
        status = CUDART(cudaGraphMemsetNodeGetParams, node, &fill);
    DIGEST(digest, type, (uintptr_t)fill.dst, fill.value, fill.width * fill.elementSize,
           fill.height, fill.pitch);
    DIGEST(digest,
           copy.dstMemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)copy.dstHost : copy.dstDevice,
           (uintptr_t)copy.dstArray, copy.dstXInBytes, copy.dstY, copy.dstZ, copy.dstPitch,
           copy.dstHeight);
    DIGEST(digest,
           copy.srcMemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)copy.srcHost : copy.srcDevice,
           (uintptr_t)copy.srcArray, copy.srcXInBytes, copy.srcY, copy.srcZ, copy.srcPitch,
           copy.srcHeight);
    DIGEST(digest, copy.WidthInBytes, copy.Height, copy.Depth);
    return status;
}
