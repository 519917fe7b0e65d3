#include "support.h"

#include <pthread.h>
#include <time.h>

/* Longer than a GPU's, because sanitizers and busy machines slow the host device. */
#define HOST_TIMEOUT_SECONDS 20

struct gate {
    struct gate_flags flags; /* a GPU polls them without the lock */
    pthread_mutex_t lock;
    pthread_cond_t opened;
    const char *warning; /* that opens it, or NULL */
    struct gate *next;
};

static struct gate *gates;

struct gate *gate_new(void)
{
    struct gate *gate = memory_new(sizeof *gate);
    pthread_mutex_init(&gate->lock, NULL);
    pthread_cond_init(&gate->opened, NULL);
    gate->next = gates;
    gates = gate;
    return gate;
}

cuexec_status gate_pass(void *arg)
{
    struct gate *gate = arg;
    struct timespec deadline = {.tv_sec = time(NULL) + HOST_TIMEOUT_SECONDS};
    pthread_mutex_lock(&gate->lock);
    gate->flags.reached = true;
    while (!gate->flags.open && !gate->flags.expired) {
        if (pthread_cond_timedwait(&gate->opened, &gate->lock, &deadline) != 0)
            gate->flags.expired = true;
    }
    pthread_mutex_unlock(&gate->lock);
    return CUEXEC_OK;
}

static struct gate_flags flags_of(struct gate *gate)
{
    pthread_mutex_lock(&gate->lock);
    struct gate_flags flags = gate->flags;
    pthread_mutex_unlock(&gate->lock);
    return flags;
}

void gate_await_arrival(struct gate *gate)
{
    assert_eventually(flags_of(gate).reached);
}

static cuexec_status submit_gated_closure(void *gate)
{
    cuexec_future_detach(cuexec_future_new(fx.runtime, gate_pass, gate));
    return CUEXEC_OK;
}

struct gate *gate_owner(void)
{
    struct gate *gate = gate_new();
    submit_gated_closure(gate);
    gate_await_arrival(gate);
    return gate;
}

void gate_owner_later(struct gate *gate)
{
    assert_ok(thread_join(thread_start(submit_gated_closure, gate)));
}

cuexec_status gate_enqueue(void *native, void *arg)
{
    if (!fx.gpu)
        return cuexec_host_enqueue(native, gate_pass, arg);
    struct gate_flags *flags = &((struct gate *)arg)->flags;
    return fx.gpu->launch(native, K_GATE, (void *[]){&flags});
}

void gate_hold(struct gate *gate, cuexec_stream *stream)
{
    assert_ok(await_stream_call(stream, gate_enqueue, gate));
}

struct gate *gate_stream(cuexec_stream *stream)
{
    struct gate *gate = gate_new();
    gate_hold(gate, stream);
    return gate;
}

static void let_go(struct gate *gate)
{
    pthread_mutex_lock(&gate->lock);
    gate->flags.open = true;
    pthread_cond_broadcast(&gate->opened);
    pthread_mutex_unlock(&gate->lock);
}

static cuexec_status let_go_when_warned(void *arg)
{
    struct gate *gate = arg;
    while (!logged(CUEXEC_LOG_WARNING, gate->warning) && !flags_of(gate).open)
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    let_go(gate);
    return CUEXEC_OK;
}

void gate_outside_until_warned(const char *part)
{
    struct gate *gate = gate_new();
    gate->warning = part;
    if (fx.gpu) {
        assert_ok(gate_enqueue(NULL, gate));
        gate_await_arrival(gate);
    } else {
        spy_wait_like_a_gpu(gate);
    }
    thread_start(let_go_when_warned, gate);
}

static void verify(struct gate *gate)
{
    if (flags_of(gate).expired)
        check_fail(HERE, "a gate timed out: something waited for what it held");
}

void gate_open(struct gate *gate)
{
    verify(gate);
    let_go(gate);
}

void assert_gate_holds(struct gate *gate, cuexec_stream *stream)
{
    cuexec_future *sync = cuexec_stream_sync(stream);
    assert_ok(await_flush(stream));
    assert_status(cuexec_future_wait_for(sync, MILLISECOND), CUEXEC_PENDING);
    gate_open(gate);
    assert_ok(cuexec_future_await(sync));
}

void gates_open_all(void)
{
    for (struct gate *gate = gates; gate; gate = gate->next)
        let_go(gate);
}

void gates_verify(void)
{
    for (struct gate *gate = gates; gate; gate = gate->next)
        verify(gate);
}

void gates_forget(void)
{
    for (; gates; gates = gates->next) {
        pthread_cond_destroy(&gates->opened);
        pthread_mutex_destroy(&gates->lock);
    }
}
