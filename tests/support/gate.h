/* Gates hold a thread or a stream until the test lets go. One that stays shut for too long gives
 * way and fails the test, so code that wrongly waits for it does not hang. */
#ifndef TESTS_SUPPORT_GATE_H
#define TESTS_SUPPORT_GATE_H

#include <cuexec/cuexec.h>

struct gate *gate_new(void);

/* A closure or thread function that returns once the gate, its argument, is open. */
cuexec_status gate_pass(void *arg);

/* Waits until something stands at the gate. */
void gate_await_arrival(struct gate *gate);

/* Returns once the fixture's owner thread is held in a closure. */
struct gate *gate_owner(void);

/* Has another thread submit such a closure, so that urgent work of this one may pass it. */
void gate_owner_later(struct gate *gate);

/* A stream closure that holds the handle's later work until the gate, its argument, is open. */
cuexec_status gate_enqueue(void *native, void *arg);

/* Holds the stream's later work on the device, with a kernel that the library does not count. */
void gate_hold(struct gate *gate, cuexec_stream *stream);

/* gate_hold() with a new gate. */
struct gate *gate_stream(cuexec_stream *stream);

/* Runs a kernel that is on no stream of the runtime's, until the log has a warning with `part`. The
 * spy must be installed, since it stands in for that kernel on the host device. */
void gate_outside_until_warned(const char *part);

/* Fails the test if the gate gave way earlier. */
void gate_open(struct gate *gate);

/* Checks that a new sync of `stream` is pending behind the gate, opens it and awaits the sync. */
void assert_gate_holds(struct gate *gate, cuexec_stream *stream);

/* For the fixture. */
void gates_open_all(void);
void gates_verify(void);
void gates_forget(void);

#endif
