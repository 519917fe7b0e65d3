#include "closures.h"

#include "gate.h"
#include "memory.h"

#include <pthread.h>

cuexec_status do_nothing(void *arg)
{
    (void)arg;
    return CUEXEC_OK;
}

cuexec_status do_fail(void *arg)
{
    (void)arg;
    return cuexec_fail(OWN_CODE, OWN_MESSAGE);
}

cuexec_status do_count(void *counter)
{
    ++*(int *)counter;
    return CUEXEC_OK;
}

cuexec_status do_note_thread(void *thread)
{
    *(pthread_t *)thread = pthread_self();
    return CUEXEC_OK;
}

cuexec_status on_stream_fail(void *native, void *arg)
{
    (void)native;
    return do_fail(arg);
}

cuexec_status on_stream_pass(void *native, void *gate)
{
    (void)native;
    return gate_pass(gate);
}

void wake_pass(void *gate)
{
    gate_pass(gate);
}

cuexec_status on_stream_count(void *native, void *counter)
{
    (void)native;
    return do_count(counter);
}

cuexec_status do_poll(void *future)
{
    return cuexec_future_poll(future);
}

cuexec_status do_wait(void *future)
{
    return cuexec_future_wait(future);
}

cuexec_status do_drop(void *future)
{
    return cuexec_future_drop(future);
}

cuexec_status do_complete(void *promise)
{
    return cuexec_promise_complete(promise, CUEXEC_OK);
}

cuexec_status do_destroy(void *runtime)
{
    return cuexec_runtime_destroy(runtime);
}

cuexec_status do_destroy_pool(void *pool)
{
    return cuexec_pool_destroy(pool);
}

int *counter_new(void)
{
    return memory_new(sizeof(int));
}
