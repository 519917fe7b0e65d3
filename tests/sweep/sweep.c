/* Plays each scene again and again, and makes the first, second, ... request for something fail:
 * once, and from then on. Each run is a fresh process, with no helper thread to begin with. */
#include "ledger.h"
#include "scene.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* clang-format off */
#define SCENE(name) {#name, scene_##name, NULL}
#define SCENE_WITH_PRELUDE(name) {#name, scene_##name, scene_##name##_prelude}
/* clang-format on */

static const struct scene {
    const char *name;
    void (*play)(void);
    void (*prelude)(void); /* may be NULL */
} scenes[] = {
    SCENE(closures),       SCENE(combinators),  SCENE(event_loop), SCENE(launches),
    SCENE(captured_calls), SCENE(cached_calls), SCENE(coalescing), SCENE(native),
    SCENE(events),         SCENE(copies),       SCENE(own_memory), SCENE(scratch),
    SCENE(staging),        SCENE(loans),        SCENE(graphs),     SCENE(leases),
    SCENE(tasks),          SCENE(abort),        SCENE(defaults),   SCENE_WITH_PRELUDE(updates),
};

/* What the next run does. */
static struct plan {
    const struct scene *scene;
    bool on_device;
    enum resource resource;
    enum spy_call call;
    size_t spared, length;
} plan;

size_t injected(void)
{
    return plan.on_device ? spy_failures(plan.call) : shortage_refusals(plan.resource);
}

bool check_outcome(struct place place, cuexec_status status)
{
    if (status == CUEXEC_OK)
        return true;
    if (status == CUEXEC_PENDING || injected() == 0)
        check_status(place, status, CUEXEC_OK);
    const char *message = cuexec_last_message();
    if (!*message || strcmp(message, "(none)") == 0)
        check_fail(place, "%d (%s) came with no message", status, cuexec_status_name(status));
    return false;
}

/* Its status is EXIT_ON_PURPOSE if the scene made too few requests for one to fail. */
static void run(void)
{
    ledger_open();
    if (!plan.on_device && !plan.scene->prelude)
        shortage_begin(plan.resource, plan.spared, plan.length);
    if (scene_begin()) {
        if (plan.scene->prelude) {
            plan.scene->prelude();
            if (!plan.on_device)
                shortage_begin(plan.resource, plan.spared, plan.length);
        }
        if (plan.on_device) {
            spy_make_faults_real();
            spy_install();
            spy_fail(plan.call, plan.spared, plan.length);
        }
        plan.scene->play();
        scene_end();
    }
    ledger_verify_tokens();
    if (plan.scene->play != scene_defaults)
        ledger_verify_resources();
    spy_verify();
    if (injected() == 0)
        _Exit(EXIT_ON_PURPOSE);
}

/* Returns the number of runs in which something failed. */
static size_t sweep(size_t length)
{
    size_t runs = 0;
    plan.length = length;
    alarm(0); /* each run has its own */
    for (plan.scene = scenes; plan.scene < scenes + COUNT(scenes); plan.scene++) {
        for (plan.spared = 0;; plan.spared++) {
            fixture_note("scene %s, call %d, after %zu, %s", plan.scene->name, plan.call,
                         plan.spared, length == FOR_GOOD ? "for good" : "once");
            int status = child_run(run);
            if (status == EXIT_ON_PURPOSE)
                break;
            assert_int_equal(status, 0);
            runs++;
        }
    }
    return runs;
}

static void report(size_t runs)
{
    assert_true(runs >= COUNT(scenes));
    printf("%zu runs with a failure\n", runs);
}

static void sweep_resource(enum resource resource, size_t length)
{
    plan = (struct plan){.resource = resource};
    report(sweep(length));
}

static size_t sweep_device(enum spy_call call, size_t length)
{
    plan = (struct plan){.on_device = true, .call = call};
    return sweep(length);
}

TEST(any_one_allocation_may_fail, NO_RUNTIME)
{
    sweep_resource(RESOURCE_MEMORY, 1);
}

TEST(memory_may_run_out_for_good_at_any_allocation, NO_RUNTIME)
{
    sweep_resource(RESOURCE_MEMORY, FOR_GOOD);
}

TEST(any_one_thread_may_fail_to_start, NO_RUNTIME)
{
    sweep_resource(RESOURCE_THREADS, 1);
}

TEST(threads_may_run_out_for_good_at_any_thread, NO_RUNTIME)
{
    sweep_resource(RESOURCE_THREADS, FOR_GOOD);
}

TEST(any_one_call_to_the_device_may_fail, NO_RUNTIME)
{
    report(sweep_device(SPY_any, 1));
}

TEST(the_whole_device_may_fail_for_good_at_any_call, NO_RUNTIME)
{
    report(sweep_device(SPY_any, FOR_GOOD));
}

TEST(each_kind_of_call_to_the_device_may_fail_for_good_while_the_others_work, NO_RUNTIME)
{
    static const enum spy_call calls[] = {SPY_CALLS_THAT_FAIL(SPY_ENUMERATOR)};
    size_t runs = 0;
    for (size_t i = 0; i < COUNT(calls); i++) {
        /* Two are faults, which stop all others. The third is somebody else's capture, for which
         * the library waits ten seconds. */
        if (calls[i] != SPY_restore && calls[i] != SPY_probe && calls[i] != SPY_stream_check)
            runs += sweep_device(calls[i], FOR_GOOD);
    }
    report(runs);
}
