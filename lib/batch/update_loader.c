#include "batch/update_loader.h"

#include "base/log.h"
#include "fence/progress.h"
#include "runtime/stall.h"

/* The owner issues nothing while the streams drain, so tries that fail soon become rare. */
#define DRAIN_TIME (2 * MILLISECOND)
#define FIRST_DELAY (5 * MILLISECOND)
#define DELAY_GROWTH 4

static void load(struct device *device)
{
    struct stall stall;
    cx_stall_begin(&stall, "to load the update kernel; CUDA_MODULE_LOADING=EAGER avoids that");
    cuexec_status status = device->ops->update_load(device);
    cx_stall_end(&stall);
    if (status != CUEXEC_OK)
        cx_log(CUEXEC_LOG_INFO, "going without the update kernel: %s", cuexec_last_message());
}

static void load_if_drained(struct timer *timer)
{
    struct update_loader *loader = CONTAINER_OF(timer, struct update_loader, timer);
    cuexec_runtime *runtime = loader->timelines->runtime;
    if (!cx_runtime_is_usable(runtime))
        return;
    loader->tried = cx_timelines_drain(loader->timelines, DRAIN_TIME);
    if (loader->tried)
        load(runtime->device);
}

void cx_update_loader_ask(struct update_loader *loader, struct timelines *timelines)
{
    const struct device *device = timelines->runtime->device;
    if (loader->tried || timer_is_running(&loader->timer) || device->builtins[BUILTIN_UPDATE] ||
        !device->builtins[BUILTIN_COPY])
        return;
    loader->timelines = timelines;
    loader->delay = GREATER(DELAY_GROWTH * loader->delay, FIRST_DELAY);
    cx_timer_start(timelines->runtime, &loader->timer, loader->delay, load_if_drained);
}
