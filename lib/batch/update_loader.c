#include "batch/update_loader.h"

#include "base/log.h"
#include "fence/progress.h"

/* The owner issues nothing while the streams drain. Each try in vain makes the next one later. */
#define DRAIN_TIME (2 * MILLISECOND)
#define LONGEST_DELAY (10 * SECOND)

static void load_if_drained(struct timer *timer)
{
    struct update_loader *loader = CONTAINER_OF(timer, struct update_loader, timer);
    cuexec_runtime *runtime = loader->timelines->runtime;
    if (!cx_runtime_is_usable(runtime) || !cx_timelines_have_moved(loader->timelines))
        return;
    loader->tried = cx_timelines_drain(loader->timelines, DRAIN_TIME);
    loader->delay = LESSER(2 * loader->delay, LONGEST_DELAY);
    if (loader->tried && runtime->device->ops->update_load(runtime->device) != CUEXEC_OK)
        cx_log(CUEXEC_LOG_INFO, "going without the update kernel: %s", cuexec_last_message());
}

void cx_update_loader_ask(struct update_loader *loader, struct timelines *timelines)
{
    const struct device *device = timelines->runtime->device;
    if (loader->tried || timer_is_running(&loader->timer) || device->builtins[BUILTIN_UPDATE] ||
        !device->builtins[BUILTIN_COPY])
        return;
    loader->timelines = timelines;
    loader->delay = GREATER(loader->delay, STUCK_AFTER);
    (void)cx_timelines_have_moved(timelines);
    cx_timer_start(timelines->runtime, &loader->timer, loader->delay, load_if_drained);
}
