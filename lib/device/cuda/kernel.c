/* Loading kernels. */
#include "device/cuda/gpu.h"

#include <stdlib.h>

/* The program's cudaFuncSetAttribute() sets the kernel's attribute, which one of the function's
 * would override for good. So that is set only if it overrides the kernel's already, or if there
 * is no `kernel`. */
static cuexec_status allow_shared(struct gpu *gpu, CUkernel kernel, CUfunction function,
                                  size_t bytes)
{
    const CUfunction_attribute limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    cuexec_status status = CUEXEC_OK;
    if (kernel && bytes > cx_gpu_function_attribute(gpu, function, limit))
        status = DRIVER(gpu, cuKernelSetAttribute, limit, (int)bytes, kernel, gpu->device.id);
    if (status == CUEXEC_OK && bytes > cx_gpu_function_attribute(gpu, function, limit))
        status = DRIVER(gpu, cuFuncSetAttribute, function, limit, (int)bytes);
    return status;
}

static cuexec_status load_function(struct gpu *gpu, const cuexec_kernel_options *options,
                                   CUfunction *function)
{
    if (!options->symbol)
        return cx_refuse(CUEXEC_E_UNSUPPORTED, "it has no code for a GPU");
    void *handle = (void *)options->symbol;
    cuexec_status status = CUEXEC_OK;
    if (options->resolve)
        status = gpu_check(options->resolve(options->symbol, &handle), "resolving its symbol");
    if (status == CUEXEC_OK && (uintptr_t)handle <= 1)
        return cx_refuse(CUEXEC_E_INVALID, "its handle is NULL");
    *function = marked_function(handle);
    CUkernel kernel = *function ? NULL : handle;
    if (status == CUEXEC_OK && !*function)
        status = DRIVER(gpu, cuKernelGetFunction, function, kernel);
    if (status == CUEXEC_OK)
        status = DRIVER(gpu, cuFuncLoad, *function);
    return status == CUEXEC_OK ? allow_shared(gpu, kernel, *function, options->max_shared_bytes)
                               : status;
}

static cuexec_status check_params(const cuexec_kernel_options *options,
                                  const struct device_kernel *kernel)
{
    if (!options->param_sizes)
        return CUEXEC_OK;
    if (options->param_count != kernel->param_count)
        return cx_refuse(CUEXEC_E_INVALID, "param_count is %zu, but it has %zu parameters",
                         options->param_count, kernel->param_count);
    for (size_t i = 0; i < kernel->param_count; i++)
        if (options->param_sizes[i] != kernel->params[i].size)
            return cx_refuse(CUEXEC_E_INVALID,
                             "param_sizes[%zu] is %zu, but that parameter has %zu", i,
                             options->param_sizes[i], kernel->params[i].size);
    return CUEXEC_OK;
}

cuexec_status cx_gpu_kernel_load(struct device *device, const cuexec_kernel_options *options,
                                 struct device_kernel **out)
{
    struct gpu *gpu = gpu_of(device);
    CUfunction function = NULL;
    cuexec_status status = load_function(gpu, options, &function);
    if (status != CUEXEC_OK)
        return status;
    struct device_kernel *kernel = cx_gpu_kernel_describe(gpu, function, options->name);
    status = kernel ? check_params(options, kernel) : CUEXEC_E_NO_MEMORY;
    if (status != CUEXEC_OK) {
        free(kernel);
        return status;
    }
    /* These may wait for running kernels too. */
    cx_gpu_builtins_load(gpu);
    cx_gpu_retired_free(gpu);
    *out = kernel;
    return CUEXEC_OK;
}
