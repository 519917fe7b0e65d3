#include "runtime/stall.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/park.h"

/* Ten times what the slowest such call takes on an idle device: loading a kernel from PTX. */
#define WARN_AFTER SECOND

static void watch(struct job *job)
{
    struct stall *stall = CONTAINER_OF(job, struct stall, job);
    if (!cx_park(&stall->over, false, clock_after(WARN_AFTER)))
        cx_log(CUEXEC_LOG_WARNING,
               "the owner thread has waited a second for running kernels, which may be outside the "
               "runtime, %s",
               stall->purpose);
}

static void end_watch(struct job *job)
{
    cx_wait_group_done(&CONTAINER_OF(job, struct stall, job)->watching);
}

void cx_stall_begin(struct stall *stall, const char *purpose)
{
    *stall = (struct stall){.job.run = watch, .purpose = purpose};
    cx_wait_group_add(&stall->watching);
    /* With no thread to be had, only the warning is lost. */
    if (cx_helper_start(&stall->job, end_watch) != CUEXEC_OK)
        end_watch(&stall->job);
}

void cx_stall_end(struct stall *stall)
{
    atomic_store(&stall->over, true);
    cx_unpark(&stall->over);
    (void)cx_wait_group_wait(&stall->watching, NEVER);
}
