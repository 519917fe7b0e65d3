/* Closures and thread functions that many tests use. */
#ifndef TESTS_SUPPORT_CLOSURES_H
#define TESTS_SUPPORT_CLOSURES_H

#include <cuexec/cuexec.h>

/* What the failing closures return, and their message. */
#define OWN_CODE 4242
#define OWN_MESSAGE "failed on purpose"

cuexec_status do_nothing(void *arg);
cuexec_status do_fail(void *arg);
/* Adds one to an int, not atomically. */
cuexec_status do_count(void *counter);
/* Stores pthread_self() in a pthread_t. */
cuexec_status do_note_thread(void *thread);

/* The same, as stream closures. */
cuexec_status on_stream_fail(void *native, void *arg);
cuexec_status on_stream_count(void *native, void *counter);
cuexec_status on_stream_pass(void *native, void *gate);

/* For a waker. It holds the thread that calls it, which is usually the watcher. */
void wake_pass(void *gate);

/* The library's calls, as closures. */
cuexec_status do_poll(void *future);
cuexec_status do_wait(void *future);
cuexec_status do_drop(void *future);
cuexec_status do_complete(void *promise);
cuexec_status do_destroy(void *runtime);
cuexec_status do_destroy_pool(void *pool);

/* A zeroed int that outlives a test which fails halfway. */
int *counter_new(void);

#define assert_own_failure(call) assert_fails(call, OWN_CODE, CUEXEC_ORIGIN_CLOSURE, OWN_MESSAGE)

#endif
