/* The twins of the library's own kernels. */
#include "device/host/host.h"

static cuexec_status fence(const cuexec_launch_options *shape, void **args)
{
    (void)shape;
    const struct fence_args *fence = args[0];
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    atomic_store_explicit((_Atomic uint64_t *)fence->address, fence->value, memory_order_release);
    return CUEXEC_OK;
}

static cuexec_status copy(const cuexec_launch_options *shape, void **args)
{
    const struct copy_args *copy = args[0];
    size_t threads = (size_t)shape->grid.x * shape->block.x;
    size_t width = (size_t)copy->width * copy->unit;
    /* What would go wrong on a GPU is a fault here. */
    if (threads < (size_t)copy->width * copy->height ||
        (copy->dst | copy->src | copy->dst_pitch | copy->src_pitch) % copy->unit)
        return CUEXEC_E_INVALID;
    for (size_t row = 0; row < copy->height; row++) {
        // NOLINTBEGIN(performance-no-int-to-ptr)
        void *dst = (void *)(copy->dst + row * copy->dst_pitch);
        if (copy->src)
            memcpy(dst, (const void *)(copy->src + row * copy->src_pitch), width);
        else
            memset(dst, (int)copy->value, width);
        // NOLINTEND(performance-no-int-to-ptr)
    }
    return CUEXEC_OK;
}

/* A launch runs copies of its chain's commands, so it has made the updates before that. This reads
 * the list only when a GPU would, which shows ThreadSanitizer a change that comes too early. */
static cuexec_status update(const cuexec_launch_options *shape, void **args)
{
    const struct update_args *update = args[0];
    size_t threads = (size_t)shape->grid.x * shape->block.x;
    return threads < update->list->count ? CUEXEC_E_INVALID : CUEXEC_OK;
}

#define BUILTIN(function, args)                                                        \
    {                                                                                  \
        {"cuexec_" #function, .params = &(const struct device_param){0, sizeof(args)}, \
         .param_count = 1,    .args_size = sizeof(args),                               \
         .builtin = true,     .can_chain = true},                                      \
            function                                                                   \
    }

static const struct host_kernel builtins[BUILTIN_COUNT] = {
    [BUILTIN_FENCE] = BUILTIN(fence, struct fence_args),
    [BUILTIN_COPY] = BUILTIN(copy, struct copy_args),
    [BUILTIN_UPDATE] = BUILTIN(update, struct update_args),
};

void cx_host_builtins_set(struct device *device)
{
    device->builtins[BUILTIN_FENCE] = &builtins[BUILTIN_FENCE].kernel;
    device->builtins[BUILTIN_COPY] = &builtins[BUILTIN_COPY].kernel;
}

cuexec_status cx_host_update_load(struct device *device)
{
    device->builtins[BUILTIN_UPDATE] = &builtins[BUILTIN_UPDATE].kernel;
    device->update_lists = host_of(device)->update_lists;
    return CUEXEC_OK;
}
