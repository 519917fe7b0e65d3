/* A GPU's streams, and the fences that they write. */
#include "device/cuda/gpu.h"

#include <stdlib.h>

cuexec_status cx_gpu_stream_new(struct device *device, int priority, void **stream)
{
    (void)device;
    cudaStream_t made = NULL;
    cuexec_status status =
        CUDART(cudaStreamCreateWithPriority, &made, cudaStreamNonBlocking, priority);
    *stream = made;
    return status;
}

cuexec_status cx_gpu_stream_wrap(struct device *device, void *foreign, void **stream)
{
    struct gpu *gpu = gpu_of(device);
    if (foreign == cudaStreamPerThread)
        return cx_refuse(CUEXEC_E_INVALID,
                         "cudaStreamPerThread would mean another stream on the owner thread");
    /* NULL changes its meaning with the flags that a closure was compiled with. */
    *stream = foreign ? foreign : cudaStreamLegacy;
    CUcontext context = NULL;
    cuexec_status status = DRIVER(gpu, cuStreamGetCtx, *stream, &context);
    if (status == CUEXEC_OK && context != gpu->context)
        return cx_refuse(CUEXEC_E_INVALID, "the stream is not of GPU %d's primary context",
                         device->id);
    return status;
}

void cx_gpu_stream_free(struct device *device, void *stream, bool wrapped)
{
    if (!wrapped)
        RELEASE(gpu_of(device), cudaStreamDestroy, stream);
}

cuexec_status cx_gpu_stream_check(struct device *device, void *stream, bool end)
{
    struct gpu *gpu = gpu_of(device);
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    cuexec_status status = CUDART(cudaStreamIsCapturing, stream, &capture);
    if (status != CUEXEC_OK || capture == cudaStreamCaptureStatusNone)
        return status;
    cudaGraph_t graph = NULL;
    if (end)
        RELEASE(gpu, cudaStreamEndCapture, stream, &graph);
    if (graph)
        RELEASE(gpu, cudaGraphDestroy, graph);
    return CUEXEC_PENDING;
}

bool cx_gpu_stream_can_chain(struct device *device, void *stream)
{
    struct gpu *gpu = gpu_of(device);
    CUstreamAttrValue window;
    CUstreamAttrValue domain;
    CUstreamAttrValue map;
    return !gpu->cuStreamGetAttribute(stream, CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, &window) &&
           !gpu->cuStreamGetAttribute(stream, CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN, &domain) &&
           !gpu->cuStreamGetAttribute(stream, CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP, &map) &&
           !window.accessPolicyWindow.num_bytes &&
           domain.memSyncDomain == CU_LAUNCH_MEM_SYNC_DOMAIN_DEFAULT &&
           !memcmp(&map.memSyncDomainMap, &gpu->usual_domains, sizeof gpu->usual_domains);
}

bool cx_gpu_stream_query(struct device *device, void *stream)
{
    if (!cx_gpu_is_there(gpu_of(device)))
        return false;
    cudaError_t state = cudaStreamQuery(stream);
    if (state != cudaSuccess && state != cudaErrorNotReady)
        (void)cudaGetLastError();
    return state == cudaSuccess;
}

bool cx_gpu_stream_sync(struct device *device, void *stream)
{
    struct gpu *gpu = gpu_of(device);
    if (!cx_gpu_is_there(gpu) || (stream && cudaStreamQuery(stream) == cudaErrorNotReady))
        return false;
    RELEASE(gpu, cudaStreamSynchronize, stream ? stream : gpu->idle);
    return true;
}

cuexec_status cx_gpu_map(struct device *device, void *pages, size_t size, uint64_t *address)
{
    void *mapped = NULL;
    cuexec_status status = CUDART(cudaHostRegister, pages, size, cudaHostRegisterMapped);
    if (status != CUEXEC_OK)
        return status;
    status = CUDART(cudaHostGetDevicePointer, &mapped, pages, 0);
    if (status != CUEXEC_OK)
        cx_gpu_unmap(device, pages);
    *address = (uintptr_t)mapped;
    return status;
}

void cx_gpu_unmap(struct device *device, void *pages)
{
    RELEASE(gpu_of(device), cudaHostUnregister, pages);
}

struct late_write {
    _Atomic uint64_t *word;
    uint64_t value;
};

/* Unlike a host function, a callback also runs after a fault, and so can always free its note. */
static void write_late(cudaStream_t stream, cudaError_t status, void *arg)
{
    (void)stream;
    struct late_write *write = arg;
    if (status == cudaSuccess)
        atomic_store(write->word, write->value);
    free(write);
}

cuexec_status cx_gpu_fence(struct device *device, void *stream, struct fence_word word,
                           uint64_t value, void *event)
{
    struct gpu *gpu = gpu_of(device);
    if (event)
        return DRIVER(gpu, cuEventRecord, event, stream);
    if (gpu->writes_words)
        return DRIVER(gpu, cuStreamWriteValue64, stream, word.address, value,
                      CU_STREAM_WRITE_VALUE_DEFAULT);

    /* The start of a callback counts as a synchronization, which managed memory needs here. */
    struct late_write *write = malloc(sizeof *write);
    if (!write)
        return cx_refuse_in("writing a fence", CUEXEC_E_NO_MEMORY);
    *write = (struct late_write){word.host, value};
    cuexec_status status = CUDART(cudaStreamAddCallback, stream, write_late, write, 0);
    if (status != CUEXEC_OK)
        free(write);
    return status;
}
