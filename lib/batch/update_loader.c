#include "batch/update_loader.h"

#include "base/log.h"
#include "runtime/stall.h"

/* A wrapped handle shows that the program has kernels outside the runtime. */
static bool may_load(const struct timelines *timelines)
{
    const struct device *device = timelines->runtime->device;
    return !timelines->wrapped_count && device->builtins[BUILTIN_COPY] && !device->update_tried;
}

static void load(struct drain *drain)
{
    struct device *device = drain->all->runtime->device;
    if (!may_load(drain->all))
        return;
    device->update_tried = true;
    struct stall stall;
    cx_stall_begin(&stall, "to load the update kernel; CUDA_MODULE_LOADING=EAGER avoids that");
    cuexec_status status = device->ops->update_load(device);
    cx_stall_end(&stall);
    if (status != CUEXEC_OK)
        cx_log(CUEXEC_LOG_INFO, "going without the update kernel: %s", cuexec_last_message());
}

void cx_update_loader_ask(struct drain *drain, struct timelines *timelines)
{
    if (may_load(timelines))
        cx_drain_ask(drain, timelines, load);
}
