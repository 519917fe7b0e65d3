/* The owner thread's timers. */
#include "base/clock.h"
#include "runtime/runtime.h"

void cx_timer_start(cuexec_runtime *runtime, struct timer *timer, uint64_t ns,
                    void (*expired)(struct timer *))
{
    ASSERT_OWNER(runtime);
    ASSERT(!timer_is_running(timer));
    timer->expired = expired;
    cx_heap_insert(&runtime->timers, &timer->node, clock_after(ns));
}

bool cx_timer_stop(cuexec_runtime *runtime, struct timer *timer)
{
    ASSERT_OWNER(runtime);
    bool running = timer_is_running(timer);
    if (running)
        cx_heap_remove(&runtime->timers, &timer->node);
    return running;
}

void cx_timers_run(cuexec_runtime *runtime, size_t most)
{
    /* One that starts again waits for the next call. */
    uint64_t now = runtime->timers.least ? clock_now() : 0;
    while (most-- && runtime->timers.least && runtime->timers.least->key < now) {
        struct timer *timer = CONTAINER_OF(runtime->timers.least, struct timer, node);
        cx_timer_stop(runtime, timer);
        timer->expired(timer);
    }
}
