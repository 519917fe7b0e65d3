/* Captured graphs and their instances. */
#include "device/cuda/gpu.h"

cuexec_status cx_gpu_capture_begin(struct device *device, void *stream)
{
    (void)device;
    return CUDART(cudaStreamBeginCapture, stream, cudaStreamCaptureModeRelaxed);
}

cuexec_status cx_gpu_capture_end(struct device *device, void *stream, void **graph)
{
    struct gpu *gpu = gpu_of(device);
    /* A closure in the capture may have reset the device. */
    if (!cx_gpu_is_there(gpu))
        return cx_gpu_failed(cudaErrorContextIsDestroyed, "the GPU");
    /* If a graph ends in a kernel that launches kernels, the driver calls it finished while those
     * still run. A node behind it does wait for them, unless it is an empty one. */
    cuexec_status sealed =
        CUDART(cudaEventRecordWithFlags, gpu->last_node, stream, cudaEventRecordExternal);
    cudaGraph_t made = NULL;
    cuexec_status status = CUDART(cudaStreamEndCapture, stream, &made);
    if (status != CUEXEC_OK)
        return status;
    if (sealed == CUEXEC_OK)
        *graph = made;
    else
        cx_gpu_graph_free(device, made);
    return sealed;
}

void cx_gpu_graph_free(struct device *device, void *graph)
{
    RELEASE(gpu_of(device), cudaGraphDestroy, graph);
}

cuexec_status cx_gpu_instance_set(struct device *device, void *graph, void **instance, bool *built)
{
    cudaGraphExecUpdateResultInfo why;
    *built = !*instance || CUDART(cudaGraphExecUpdate, *instance, graph, &why) != CUEXEC_OK;
    if (!*built)
        return CUEXEC_OK;
    if (*instance)
        cx_gpu_instance_free(device, *instance);
    cudaGraphExec_t made = NULL;
    cuexec_status status = CUDART(cudaGraphInstantiate, &made, graph, 0);
    *instance = status == CUEXEC_OK ? made : NULL;
    return status;
}

cuexec_status cx_gpu_instance_launch(struct device *device, void *stream, void *graph,
                                     void *instance)
{
    (void)graph;
    return DRIVER(gpu_of(device), cuGraphLaunch, instance, stream);
}

void cx_gpu_instance_free(struct device *device, void *instance)
{
    RELEASE(gpu_of(device), cudaGraphExecDestroy, instance);
}
