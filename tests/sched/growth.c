/* Ten times as many streams take about ten times the scheduler's steps. */
#include "support/steps.h"
#include "support/support.h"

enum {
    USUAL = 100,
};

static void share_each(size_t count)
{
    cuexec_stream **streams = streams_new(count);
    steps_phase(NULL);
    for (size_t i = 0; i < count; i++) {
        native_of(streams[i]);
        assert_ok(await_call(do_nothing, NULL));
    }
    steps_phase("sharing");
}

TEST(a_plain_closure_after_each_handle_that_is_taken_takes_linear_steps, OWN_PROCESS)
{
    assert_steps_are_linear(share_each, USUAL);
}
