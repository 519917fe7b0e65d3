/* A scene uses a part of the library on the fixture's runtime while any call may fail. It goes on
 * as far as it can, checks the results that were reported as good, and releases all that it got.
 * What it lends to the device is static, since a sync may fail to be made. */
#ifndef TESTS_SWEEP_SCENE_H
#define TESTS_SWEEP_SCENE_H

#include "../support/support.h"

/* Whether the call succeeded. It may fail only once a failure has been injected. */
#define ok(call) check_outcome(HERE, (check_forget(), call))
#define awaited(future) ok(cuexec_future_await(future))
bool check_outcome(struct place place, cuexec_status status);

/* How many failures have been injected so far. */
size_t injected(void);

/* A capture, which count_destruction() must get exactly once. */
struct token {
    size_t id;
};

struct token *token_new(void);
void count_destruction(void *token);
#define CAPTURE token_new(), sizeof(struct token), count_destruction

/* NULL if it fails, as are the next. */
cuexec_stream *try_stream(void);

/* A kernel that takes (unsigned char *bytes, size_t size), and adds one to each byte. */
cuexec_kernel *try_increment(void);
void increment(cuexec_stream *stream, cuexec_kernel *kernel, void *bytes, size_t size);

void scene_closures(void);
void scene_combinators(void);
void scene_event_loop(void);
void scene_launches(void);
void scene_captured_calls(void);
void scene_cached_calls(void);
void scene_coalescing(void);
/* No call fails during the first, which leaves chains about to get an update kernel. */
void scene_updates_prelude(void);
void scene_updates(void);
void scene_native(void);
void scene_events(void);
void scene_copies(void);
void scene_own_memory(void);
void scene_scratch(void);
void scene_staging(void);
void scene_loans(void);
void scene_graphs(void);
void scene_leases(void);
void scene_tasks(void);
void scene_abort(void);

/* What it starts lives until exit. */
void scene_defaults(void);

/* Starts and destroys the fixture's runtime. */
bool scene_begin(void);
void scene_end(void);

#endif
