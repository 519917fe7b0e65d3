#include "spy.h"

#include "fixture.h"
#include "gate.h"

#include "base/error.h"
#include "device/device.h"
#include "runtime/runtime.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const struct device_ops *real;
static struct device_ops wrapped;
static struct outage outages[SPY_CALL_COUNT];
static pthread_t owner;
static const char *_Atomic stray_call;
static bool faults_are_real, chains_find_no_memory;
static struct gate *_Atomic running_kernel;
static atomic_bool events_are_late;

static bool note(enum spy_call call, const char *name)
{
    if (!pthread_equal(pthread_self(), owner))
        stray_call = name;
    return outage_strikes(&outages[call]);
}

static bool refuses(enum spy_call call, const char *name, struct device *device)
{
    bool any = outage_strikes(&outages[SPY_any]);
    if (!note(call, name) && !any)
        return false;
    if (faults_are_real && (call == SPY_restore || call == SPY_probe)) {
        real->abandon(device);
        while (real->probe(device) == CUEXEC_OK)
            sched_yield();
    }
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and parameter lists. */
#define DEFINE_FAILING(name, params, args)                                     \
    static cuexec_status spy_on_##name params                                  \
    {                                                                          \
        if (refuses(SPY_##name, #name, d))                                     \
            return cx_fail(CUEXEC_ORIGIN_DEVICE, SPY_CODE, "%s", SPY_MESSAGE); \
        return real->name args;                                                \
    }
#define DEFINE_COUNTING(name, params, args) \
    static void spy_on_##name params        \
    {                                       \
        note(SPY_##name, #name);            \
        real->name args;                    \
    }
#define OVERRIDE(name, params, args) wrapped.name = spy_on_##name;
/* NOLINTEND(bugprone-macro-parentheses) */

SPY_CALLS_THAT_FAIL(DEFINE_FAILING)
SPY_CALLS_THAT_CANNOT(DEFINE_COUNTING)

/* These two have an effect even when they fail. */
static cuexec_status end_capture(struct device *device, void *stream, struct device_graph **graph)
{
    cuexec_status status = spy_on_capture_end(device, stream, graph);
    struct device_graph *discarded;
    if (status == SPY_CODE && real->capture_end(device, stream, &discarded) == CUEXEC_OK)
        real->graph_free(device, discarded);
    return status;
}

static cuexec_status set_instance(struct device *device, struct device_graph *graph,
                                  void **instance, bool *built)
{
    cuexec_status status = spy_on_instance_set(device, graph, instance, built);
    if (status == SPY_CODE && *instance) {
        real->instance_free(device, *instance);
        *instance = NULL;
    }
    return status;
}

static cuexec_status new_chain(struct device *device, const struct device_launch *const *launches,
                               size_t count, struct device_chain **out)
{
    cuexec_status status = spy_on_chain_new(device, launches, count, out);
    return status == SPY_CODE && chains_find_no_memory ? cx_refuse(CUEXEC_E_NO_MEMORY, SPY_MESSAGE)
                                                       : status;
}

static cuexec_status load_update(struct device *device)
{
    if (running_kernel)
        gate_pass(running_kernel);
    return spy_on_update_load(device);
}

static size_t reserve(struct device *device, size_t count)
{
    note(SPY_reserve, "reserve");
    if (running_kernel)
        gate_pass(running_kernel);
    return real->reserve(device, count);
}

static bool query_stream(struct device *device, void *stream)
{
    note(SPY_stream_query, "stream_query");
    events_are_late = false;
    return real->stream_query(device, stream);
}

static cuexec_status query_event(struct device *device, void *event, bool sync)
{
    return events_are_late ? CUEXEC_PENDING : spy_on_event_query(device, event, sync);
}

static cuexec_status install(void *arg)
{
    struct device *device = ((cuexec_runtime *)arg)->device;
    owner = pthread_self();
    real = device->ops;
    wrapped = *real;
    SPY_CALLS_THAT_FAIL(OVERRIDE)
    SPY_CALLS_THAT_CANNOT(OVERRIDE)
    wrapped.capture_end = end_capture;
    wrapped.instance_set = set_instance;
    wrapped.chain_new = new_chain;
    wrapped.update_load = load_update;
    wrapped.reserve = reserve;
    wrapped.stream_query = query_stream;
    wrapped.event_query = query_event;
    device->ops = &wrapped;
    return CUEXEC_OK;
}

void spy_install(void)
{
    assert_ok(await_call(install, fx.runtime));
}

static cuexec_status remove_builtins(void *arg)
{
    struct device *device = ((cuexec_runtime *)arg)->device;
    for (size_t i = 0; i < BUILTIN_COUNT; i++) {
        if (fx.gpu)
            free((void *)device->builtins[i]);
        device->builtins[i] = NULL;
    }
    return CUEXEC_OK;
}

void spy_remove_builtins(void)
{
    assert_ok(await_call(remove_builtins, fx.runtime));
}

static cuexec_status load_update_kernel(void *arg)
{
    struct device *device = ((cuexec_runtime *)arg)->device;
    device->update_tried = true;
    return device->builtins[BUILTIN_UPDATE] ? CUEXEC_OK : device->ops->update_load(device);
}

void spy_load_update_kernel(void)
{
    assert_ok(await_call(load_update_kernel, fx.runtime));
}

void spy_fail(enum spy_call call, size_t spared, size_t length)
{
    outage_plan(&outages[call], spared, length);
}

void spy_fill_device(void)
{
    chains_find_no_memory = true;
    spy_fail(SPY_chain_new, 0, FOR_GOOD);
}

void spy_wait_like_a_gpu(struct gate *gate)
{
    running_kernel = gate;
}

void spy_delay_events(void)
{
    events_are_late = true;
}

void spy_make_faults_real(void)
{
    faults_are_real = true;
}

size_t spy_calls(enum spy_call call)
{
    return outages[call].calls;
}

size_t spy_failures(enum spy_call call)
{
    return outages[call].failures;
}

void spy_verify(void)
{
    if (stray_call)
        check_fail(HERE, "the device's %s was called off the owner thread", stray_call);
}

void spy_forget(void)
{
    memset(outages, 0, sizeof outages);
    stray_call = NULL;
    running_kernel = NULL;
    events_are_late = false;
    faults_are_real = chains_find_no_memory = false;
}
