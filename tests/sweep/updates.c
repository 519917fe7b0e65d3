/* The scene of two streams whose chains get an update kernel. */
#include "scene.h"

#include "runtime/runtime.h"

enum {
    LANES = 2,
    LENGTH = 8,
    /* Chains are built again after about 34 rounds. */
    PRELUDE_ROUNDS = 31,
    ROUNDS = 6,
};

static cuexec_stream *streams[LANES];
static cuexec_kernel *incrementer;
static unsigned char counts[PRELUDE_ROUNDS + ROUNDS][LANES][LENGTH];
static cuexec_future *syncs[LANES];

static cuexec_status submit_requests(void *rows)
{
    for (size_t lane = 0; lane < LANES; lane++) {
        for (size_t i = 0; i < LENGTH; i++)
            increment(streams[lane], incrementer, (unsigned char *)rows + lane * LENGTH, i + 1);
        syncs[lane] = cuexec_stream_sync(streams[lane]);
    }
    return CUEXEC_OK;
}

static void run_round(size_t round)
{
    if (!awaited(cuexec_future_new(fx.runtime, submit_requests, counts[round])))
        return;
    for (size_t lane = 0; lane < LANES; lane++) {
        if (awaited(syncs[lane])) {
            for (size_t i = 0; i < LENGTH; i++)
                assert_int_equal(counts[round][lane][i], LENGTH - i);
        }
        ok(cuexec_stream_recover(streams[lane]));
    }
}

void scene_updates_prelude(void)
{
    incrementer = try_increment();
    spy_load_update_kernel();
    for (size_t lane = 0; lane < LANES; lane++)
        streams[lane] = try_stream();
    for (size_t round = 0; round < PRELUDE_ROUNDS; round++)
        run_round(round);
    assert_int_equal(fx.runtime->device->lists_taken, 0);
}

void scene_updates(void)
{
    for (size_t round = PRELUDE_ROUNDS; round < COUNT(counts); round++)
        run_round(round);
    assert_true(injected() || fx.runtime->device->lists_taken);
    for (size_t lane = 0; lane < LANES; lane++)
        assert_ok(cuexec_stream_destroy(streams[lane]));
}
