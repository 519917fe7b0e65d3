/* Starting and destroying runtimes, and the default one. */
#include "runtime/runtime.h"

#include "base/block.h"
#include "base/clock.h"
#include "base/cpus.h"
#include "base/helper.h"
#include "base/log.h"
#include "base/park.h"
#include "base/process.h"
#include "base/sized.h"
#include "runtime/exit.h"
#include "runtime/module.h"
#include "runtime/owner.h"

#include <stdlib.h>
#include <string.h>

#define WAITING_FLAGS (CUEXEC_RUNTIME_LOWEST_LATENCY | CUEXEC_RUNTIME_LEAST_CPU)

static pthread_mutex_t default_lock = PTHREAD_MUTEX_INITIALIZER;
static cuexec_runtime_options default_options = CUEXEC_RUNTIME_OPTIONS_INIT;
static cpu_set_t default_cpus;
static cuexec_runtime *_Atomic default_runtime;

static void reset_in_child(void)
{
    default_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

AT_LOAD static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}

static void *run_owner(void *arg)
{
    cuexec_runtime *runtime = arg;
    struct cpu_owner on_cpus;
    if (cx_cpus_enter(&on_cpus, &runtime->cpus) == CUEXEC_OK) {
        cx_owner_main(runtime);
        cx_cpus_leave(&on_cpus);
    } else {
        runtime->fault = cx_error_last();
        cx_runtime_set_stage(runtime, STAGE_OFF_DEVICE);
    }
    cx_wait_group_done(&runtime->jobs);
    return NULL;
}

static cuexec_status read_options(const char *call, const cuexec_runtime_options *given,
                                  cuexec_runtime_options *options, cpu_set_t *cpus)
{
    *options = (cuexec_runtime_options)CUEXEC_RUNTIME_OPTIONS_INIT;
    if (cx_sized_read(call, given, options) != CUEXEC_OK)
        return CUEXEC_E_INVALID;
    if (cx_cpus_read("cpus", options->cpus, cpus) != CUEXEC_OK)
        return cx_explain("%s", call);
    options->cpus = NULL;
    if (options->device < CUEXEC_DEVICE_HOST)
        return cx_refuse(CUEXEC_E_INVALID, "%s: device %d is no GPU's ordinal, HOST or AUTO", call,
                         options->device);
    if ((options->flags & WAITING_FLAGS) == WAITING_FLAGS)
        return cx_refuse(CUEXEC_E_INVALID, "%s: LOWEST_LATENCY and LEAST_CPU exclude each other",
                         call);
    return cx_flags_check(call, options->flags,
                          WAITING_FLAGS | CUEXEC_RUNTIME_FAIL_WHEN_FULL | CUEXEC_RUNTIME_NO_FUSION |
                              CUEXEC_RUNTIME_SYNC_EACH | CUEXEC_RUNTIME_CHECK_CAPTURES);
}

static cuexec_status read_switch(const char *variable, unsigned flag, unsigned *flags)
{
    const char *text = getenv(variable);
    if (text && strcmp(text, "1") == 0)
        *flags |= flag;
    else if (text && *text && strcmp(text, "0") != 0)
        return cx_refuse(CUEXEC_E_INVALID, "%s is \"%s\", not 0 or 1", variable, text);
    return CUEXEC_OK;
}

static cuexec_status apply_switches(unsigned *flags)
{
    if (read_switch("CUEXEC_SYNC", CUEXEC_RUNTIME_SYNC_EACH, flags) != CUEXEC_OK ||
        read_switch("CUEXEC_CHECK", CUEXEC_RUNTIME_CHECK_CAPTURES, flags) != CUEXEC_OK)
        return CUEXEC_E_INVALID;
    if (*flags & CUEXEC_RUNTIME_SYNC_EACH)
        *flags |= CUEXEC_RUNTIME_NO_FUSION;
    return CUEXEC_OK;
}

static cuexec_status choose_waiting(unsigned flags, enum waiting *waiting)
{
    const char *text = flags & WAITING_FLAGS ? NULL : getenv("CUEXEC_WAIT");
    text = text ? text : "";
    if (flags & CUEXEC_RUNTIME_LOWEST_LATENCY || strcmp(text, "latency") == 0)
        *waiting = WAITING_FOR_LATENCY;
    else if (flags & CUEXEC_RUNTIME_LEAST_CPU || strcmp(text, "cpu") == 0)
        *waiting = WAITING_FOR_CPU;
    else if (*text && strcmp(text, "balanced") != 0)
        return cx_refuse(CUEXEC_E_INVALID, "CUEXEC_WAIT is \"%s\", not latency, cpu or balanced",
                         text);
    return CUEXEC_OK;
}

/* The helpers start while the owner opens the device. */
static cuexec_status start_threads(cuexec_runtime *runtime)
{
    cx_wait_group_add(&runtime->jobs);
    cuexec_status status = cx_thread_start(run_owner, runtime, &runtime->owner);
    if (status != CUEXEC_OK)
        return status;
    status = cx_helper_reserve();
    cx_park(&runtime->stage, STAGE_STARTING, NEVER);
    bool running = atomic_load(&runtime->stage) == STAGE_RUNNING;
    if (running && status == CUEXEC_OK)
        return CUEXEC_OK;
    if (running)
        cx_owner_close(runtime);
    if (status == CUEXEC_OK)
        cx_helper_unreserve();
    cx_thread_join(runtime->owner);
    return running ? status : cx_error_report(&runtime->fault);
}

static cuexec_status start(const char *call, const cuexec_runtime_options *options,
                           const cpu_set_t *cpus, cuexec_runtime **out)
{
    if (process_is_exiting())
        return cx_refuse(CUEXEC_E_CLOSED, "%s: the process is exiting", call);
    cuexec_runtime *runtime = cx_object_new(sizeof *runtime);
    if (!runtime)
        return cx_refuse_in(call, CUEXEC_E_NO_MEMORY);
    runtime->options = *options;
    runtime->generation = cx_generation;
    atomic_init(&runtime->refs, 1);
    cx_bound_init(&runtime->closures, options->max_closures,
                  options->flags & CUEXEC_RUNTIME_FAIL_WHEN_FULL);
    runtime->cpus = *cpus;

    cuexec_status status = apply_switches(&runtime->options.flags);
    if (status == CUEXEC_OK)
        status = choose_waiting(options->flags, &runtime->waiting);
    if (status == CUEXEC_OK)
        status = cx_cpus_choose(&runtime->cpus);
    if (status == CUEXEC_OK)
        status = cx_watchdog_start(&runtime->activity, options->watchdog_ns);
    if (status == CUEXEC_OK)
        status = start_threads(runtime);
    if (status != CUEXEC_OK) {
        cx_watchdog_stop(&runtime->activity);
        cx_runtime_release(runtime);
        return cx_explain("%s", call);
    }
    cx_exit_enrol(runtime);
    if (runtime->options.device == CUEXEC_DEVICE_HOST)
        cx_log(CUEXEC_LOG_INFO, "started a runtime on the host device");
    else
        cx_log(CUEXEC_LOG_INFO, "started a runtime on GPU %d", runtime->options.device);
    *out = runtime;
    return CUEXEC_OK;
}

cuexec_status cuexec_runtime_new(const cuexec_runtime_options *given, cuexec_runtime **out)
{
    if (!out)
        return cx_refuse_null(__func__, "out");
    *out = NULL;
    cuexec_runtime_options options;
    cpu_set_t cpus;
    cuexec_status status = read_options(__func__, given, &options, &cpus);
    return status == CUEXEC_OK ? start(__func__, &options, &cpus, out) : status;
}

cuexec_status cuexec_runtime_destroy(cuexec_runtime *runtime)
{
    if (!runtime)
        return CUEXEC_OK;
    if (cx_runtime_check(__func__, runtime) != CUEXEC_OK)
        return CUEXEC_E_FORKED;
    if (runtime == atomic_load(&default_runtime))
        return cx_refuse(CUEXEC_E_INVALID, "%s: the default runtime lives until exit", __func__);
    if (runtime_is_in_scope(runtime))
        return cx_refuse(deadlock_code(), "%s: called on one of the runtime's own threads",
                         __func__);

    cx_modules_drain(runtime);
    cx_owner_close(runtime);
    if (!cx_wait_group_wait(&runtime->jobs, EXIT_TIMEOUT)) {
        pthread_detach(runtime->owner);
        return cx_refuse(CUEXEC_E_CLOSED, "%s: the process is exiting, and code is still running",
                         __func__);
    }
    cx_thread_join(runtime->owner);
    cx_watchdog_stop(&runtime->activity);
    cx_exit_withdraw(runtime);
    cx_helper_unreserve();
    cx_runtime_release(runtime);
    cx_log(CUEXEC_LOG_INFO, "destroyed a runtime");
    return CUEXEC_OK;
}

cuexec_status cuexec_runtime_configure_default(const cuexec_runtime_options *given)
{
    cuexec_runtime_options options;
    cpu_set_t cpus;
    cuexec_status status = read_options(__func__, given, &options, &cpus);
    if (status != CUEXEC_OK)
        return status;
    pthread_mutex_lock(&default_lock);
    if (atomic_load(&default_runtime)) {
        status =
            cx_refuse(CUEXEC_E_INVALID, "%s: the default runtime has already started", __func__);
    } else {
        default_options = options;
        default_cpus = cpus;
    }
    pthread_mutex_unlock(&default_lock);
    return status;
}

static cuexec_status start_default(const char *call, cuexec_runtime **out)
{
    cuexec_status status = CUEXEC_OK;
    pthread_mutex_lock(&default_lock);
    *out = atomic_load(&default_runtime);
    if (!*out) {
        status = start(call, &default_options, &default_cpus, out);
        atomic_store(&default_runtime, *out);
    }
    pthread_mutex_unlock(&default_lock);
    return status;
}

cuexec_status cx_runtime_resolve(const char *call, cuexec_runtime **runtime)
{
    if (!*runtime)
        *runtime = atomic_load(&default_runtime);
    return *runtime ? cx_runtime_check(call, *runtime) : start_default(call, runtime);
}

cuexec_status cuexec_runtime_default(cuexec_runtime **out)
{
    if (!out)
        return cx_refuse_null(__func__, "out");
    *out = NULL;
    cuexec_status status = cx_runtime_resolve(__func__, out);
    if (status != CUEXEC_OK)
        *out = NULL;
    return status;
}
