#include "batch/update_loader.h"

#include "base/log.h"
#include "runtime/stall.h"

/* A wrapped handle shows that the program has kernels outside the runtime. */
static bool may_load(const struct update_loader *loader, const struct timelines *timelines)
{
    const struct device *device = timelines->runtime->device;
    return !loader->tried && !timelines->wrapped_count && device->builtins[BUILTIN_COPY] &&
           !device->builtins[BUILTIN_UPDATE];
}

static void load(struct drain *drain)
{
    struct update_loader *loader = CONTAINER_OF(drain, struct update_loader, drain);
    struct device *device = drain->all->runtime->device;
    if (!may_load(loader, drain->all))
        return;
    loader->tried = true;
    struct stall stall;
    cx_stall_begin(&stall, "to load the update kernel; CUDA_MODULE_LOADING=EAGER avoids that");
    cuexec_status status = device->ops->update_load(device);
    cx_stall_end(&stall);
    if (status != CUEXEC_OK)
        cx_log(CUEXEC_LOG_INFO, "going without the update kernel: %s", cuexec_last_message());
}

void cx_update_loader_ask(struct update_loader *loader, struct timelines *timelines)
{
    if (may_load(loader, timelines))
        cx_drain_ask(&loader->drain, timelines, load);
}
