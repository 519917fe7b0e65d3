/* Loading the library's own kernels. Where that fails, the library does without them. */
#include "base/log.h"
#include "device/cuda/gpu.h"

#include <stdlib.h>

/* The build makes these from builtin.cu and update.cu. */
extern const unsigned long long cx_gpu_builtin_code[], cx_gpu_update_code[];

static const struct {
    const char *name;
    size_t args_size;
} builtins[BUILTIN_COUNT] = {
    [BUILTIN_FENCE] = {"cuexec_fence", sizeof(struct fence_args)},
    [BUILTIN_COPY] = {"cuexec_copy", sizeof(struct copy_args)},
    [BUILTIN_UPDATE] = {"cuexec_update", sizeof(struct update_args)},
};

static cuexec_status load(struct gpu *gpu, CUmodule module, enum builtin which)
{
    CUfunction function = NULL;
    cuexec_status status =
        DRIVER(gpu, cuModuleGetFunction, &function, module, builtins[which].name);
    if (status == CUEXEC_OK)
        status = DRIVER(gpu, cuFuncLoad, function);
    if (status != CUEXEC_OK)
        return status;
    struct device_param *param;
    struct device_kernel *kernel =
        cx_device_kernel_new(sizeof(struct gpu_kernel), builtins[which].name, 1, &param);
    if (!kernel)
        return CUEXEC_E_NO_MEMORY;
    CONTAINER_OF(kernel, struct gpu_kernel, kernel)->function = function;
    kernel->args_size = param->size = builtins[which].args_size;
    kernel->builtin = kernel->childless = true;
    gpu->device.builtins[which] = kernel;
    return CUEXEC_OK;
}

void cx_gpu_builtins_load(struct gpu *gpu)
{
    if (gpu->builtin_module)
        return;
    cuexec_status status = DRIVER(gpu, cuModuleLoadData, &gpu->builtin_module, cx_gpu_builtin_code);
    if (status == CUEXEC_OK && gpu->architecture >= 90 && gpu->writes_words)
        status = load(gpu, gpu->builtin_module, BUILTIN_FENCE);
    if (status == CUEXEC_OK)
        status = load(gpu, gpu->builtin_module, BUILTIN_COPY);
    /* That mode is how a program tells CUDA that a later load might wait for ever. */
    CUmoduleLoadingMode mode = CU_MODULE_LAZY_LOADING;
    (void)gpu->cuModuleGetLoadingMode(&mode);
    gpu->device.update_tried = mode == CU_MODULE_EAGER_LOADING;
    if (status == CUEXEC_OK && gpu->device.update_tried)
        status = cx_gpu_update_load(&gpu->device);
    if (status != CUEXEC_OK)
        cx_log(CUEXEC_LOG_INFO, "going without some of the library's own kernels: %s",
               cuexec_last_message());
}

cuexec_status cx_gpu_update_load(struct device *device)
{
    struct gpu *gpu = gpu_of(device);
    void *memory = NULL;
    cuexec_status status = DRIVER(gpu, cuModuleLoadData, &gpu->update_module, cx_gpu_update_code);
    if (status == CUEXEC_OK)
        status = CUDART(cudaHostAlloc, &memory, UPDATE_LISTS * sizeof(struct update_list),
                        cudaHostAllocMapped);
    device->update_lists = memory;
    return status == CUEXEC_OK ? load(gpu, gpu->update_module, BUILTIN_UPDATE) : status;
}

void cx_gpu_builtins_close(struct gpu *gpu)
{
    for (size_t i = 0; i < BUILTIN_COUNT; i++)
        free((void *)gpu->device.builtins[i]);
    if (gpu->builtin_module && cx_gpu_is_there(gpu))
        (void)gpu->cuModuleUnload(gpu->builtin_module);
    if (gpu->update_module && cx_gpu_is_there(gpu))
        (void)gpu->cuModuleUnload(gpu->update_module);
    if (gpu->device.update_lists)
        RELEASE(gpu, cudaFreeHost, gpu->device.update_lists);
}
