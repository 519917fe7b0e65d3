/* Random programs give the same bytes and errors with fusion, without it, and in a model that does
 * one thing at a time. A failure prints its seed: CUEXEC_TEST_SEED starts from that one. */
#include "support/support.h"

#include <inttypes.h>
#include <string.h>

enum {
    SEEDS = 40,
    INSTRUMENTED_SEEDS = 3,
    STREAMS = 4,
    SEGMENTS = 12,
    MOVES_PER_SEGMENT = 16,
    MOTIFS = 4,
    LONGEST_MOTIF = 24,
    CACHED_VALUES = 2,
    GRAPH_VALUE = 5,
    MAX_STEPS = SEGMENTS * (MOVES_PER_SEGMENT * (LONGEST_MOTIF + 1) + STREAMS + 3),
};

enum action {
    LAUNCH,
    BAD_LAUNCH,     /* the library refuses it */
    REFUSED_LAUNCH, /* a GPU's driver refuses it */
    STREAM_CLOSURE,
    FAILING_CLOSURE,
    CANCELLED_CLOSURE,
    PLAIN_CLOSURE,
    FLUSH,
    SYNC,
    RECOVER,
    CAPTURABLE_CLOSURE,
    CACHED_CLOSURE, /* writes one of a few values */
    COPY,           /* of the journal's count so far, to the step's mark */
    GRAPH,          /* writes GRAPH_VALUE */
    FORGET,
    CHANGE,     /* of something that a cached graph would keep */
    HOLD_OWNER, /* so that what follows piles up */
    SETTLE,     /* lets the owner go, and awaits every future so far */
};

struct result {
    cuexec_status status;
    cuexec_origin origin;
};

struct step {
    enum action action;
    unsigned stream;
    enum kernel_id kernel;
    cuexec_launch_options shape;
    struct result expected; /* of its future, if it has one */
    uint64_t mark;
    cuexec_future *future;
};

/* A step's index is also the value that it writes. The last journal is the plain closures'. */
static struct step steps[MAX_STEPS];
static size_t step_count;
static struct journal *journals[STREAMS + 1], *models[STREAMS + 1];
static uint64_t *marks;
static cuexec_graph *graphs[STREAMS];

static struct step *add(enum action action, unsigned stream)
{
    steps[step_count] = (struct step){.action = action, .stream = stream};
    return &steps[step_count++];
}

static enum kernel_id draw_kernel(struct random *random)
{
    unsigned draw = random_below(random, 40);
    if (draw == 0)
        return K_NESTED;
    if (draw == 1 && have_clusters())
        return K_CLUSTER;
    if (draw == 2)
        return K_COOPERATIVE;
    return (enum kernel_id[]){K_APPEND, K_STAMP, K_ROOMY}[draw % 3];
}

static cuexec_launch_options draw_shape(struct random *random, enum kernel_id id)
{
    unsigned blocks = CLUSTER_BLOCKS * (1 + random_below(random, 3));
    cuexec_launch_options shape = shape_of(blocks, 1 + random_below(random, 64));
    shape.block.y = 1 + random_below(random, 2);
    if (random_below(random, 4) == 0)
        shape.shared_bytes =
            (size_t)256 * random_below(random, id == K_ROOMY ? ROOMY_SHARED_BYTES / 256 : 16);
    if (id == K_COOPERATIVE)
        shape.flags = CUEXEC_LAUNCH_COOPERATIVE;
    if (id == K_STAMP && have_clusters() && random_below(random, 30) == 0)
        shape.cluster = (cuexec_dim3){CLUSTER_BLOCKS, 1, 1};
    if (random_below(random, 60) == 0) {
        shape.attributes = ignored_attribute();
        shape.attribute_count = 1;
    }
    return shape;
}

/* Programs repeat a few sequences of kernels, as real ones do, so that chains get built. A motif is
 * the seed of its sequence. */
static void add_motif(struct random *random, struct random motif, unsigned stream)
{
    /* CUDA does not make a dependent launch wait for the children of the kernel before it. */
    bool may_depend = false;
    for (unsigned length = 1 + random_below(&motif, LONGEST_MOTIF); length > 0; length--) {
        static const enum action others[] = {COPY, CACHED_CLOSURE, GRAPH};
        unsigned other = random_below(&motif, 14);
        if (other < COUNT(others)) {
            add(others[other], stream);
            may_depend = true;
            continue;
        }
        enum kernel_id id = draw_kernel(&motif);
        bool refused = id == K_STAMP && fx.gpu && random_below(random, 150) == 0;
        struct step *step = add(refused ? REFUSED_LAUNCH : LAUNCH, stream);
        step->kernel = id;
        step->shape = refused ? shape_that_a_gpu_refuses() : draw_shape(random, id);
        if (id == K_APPEND && may_depend && random_below(&motif, 2))
            step->shape.flags = CUEXEC_LAUNCH_DEPENDENT;
        may_depend = id != K_NESTED;
    }
}

static void add_move(struct random *random, uint64_t seed, bool held)
{
    static const enum action actions[] = {
        BAD_LAUNCH,
        FAILING_CLOSURE,
        CANCELLED_CLOSURE,
        STREAM_CLOSURE,
        STREAM_CLOSURE,
        FLUSH,
        PLAIN_CLOSURE,
        PLAIN_CLOSURE,
        RECOVER,
        RECOVER,
        RECOVER,
        RECOVER,
        RECOVER,
        RECOVER,
        RECOVER,
        SYNC,
        SYNC,
        SYNC,
        CAPTURABLE_CLOSURE,
        FORGET,
    };
    unsigned stream = random_below(random, STREAMS);
    unsigned draw = random_below(random, 2 * COUNT(actions));
    if (draw >= COUNT(actions)) {
        add_motif(random, (struct random){seed * MOTIFS + draw % MOTIFS}, stream);
        return;
    }
    if (actions[draw] == RECOVER)
        add(SYNC, stream); /* reads the error, which would otherwise go to the log */
    for (int i = 0; actions[draw] == CAPTURABLE_CLOSURE && i < 8; i++)
        add(CAPTURABLE_CLOSURE, stream);
    if (actions[draw] != CANCELLED_CLOSURE || held)
        add(actions[draw], stream);
}

static void generate(uint64_t seed)
{
    struct random random = {seed};
    step_count = 0;
    for (int segment = 0; segment < SEGMENTS; segment++) {
        bool held = random_below(&random, 4) != 0;
        if (random_below(&random, 4) == 0)
            add(CHANGE, random_below(&random, STREAMS));
        if (held)
            add(HOLD_OWNER, 0);
        for (int move = 0; move < MOVES_PER_SEGMENT; move++)
            add_move(&random, seed, held);
        for (unsigned stream = 0; stream < STREAMS; stream++) {
            if (segment == SEGMENTS - 1 || random_below(&random, 2))
                add(SYNC, stream);
        }
        add(SETTLE, 0);
    }
}

static struct result failure_of(size_t index)
{
    switch (steps[index].action) {
    case BAD_LAUNCH:
        return (struct result){CUEXEC_E_INVALID, CUEXEC_ORIGIN_LIBRARY};
    case REFUSED_LAUNCH:
        return (struct result){GPU_REFUSAL_CODE, CUEXEC_ORIGIN_DEVICE};
    case FAILING_CLOSURE:
        return (struct result){OWN_CODE + (int)index, CUEXEC_ORIGIN_CLOSURE};
    case CANCELLED_CLOSURE:
        return (struct result){CUEXEC_E_CANCELLED, CUEXEC_ORIGIN_LIBRARY};
    default:
        return (struct result){CUEXEC_OK, CUEXEC_ORIGIN_NONE};
    }
}

static void run_in_model(void)
{
    struct result errors[STREAMS] = {0};
    for (size_t i = 0; i < step_count; i++) {
        struct step *step = &steps[i];
        struct result *error = &errors[step->stream];
        if (error->status == CUEXEC_OK || step->action == RECOVER)
            *error = failure_of(i);
        bool has_own_result = step->action == PLAIN_CLOSURE || step->action == CANCELLED_CLOSURE;
        step->expected = has_own_result ? failure_of(i) : *error;

        if (step->action == PLAIN_CLOSURE)
            journal_append(models[STREAMS], i);
        else if (step->action == LAUNCH && error->status == CUEXEC_OK)
            launch_in_model(step->kernel, step->shape, models[step->stream], i);
        else if ((step->action == STREAM_CLOSURE || step->action == CAPTURABLE_CLOSURE) &&
                 error->status == CUEXEC_OK)
            journal_append(models[step->stream], i);
        else if (step->action == CACHED_CLOSURE && error->status == CUEXEC_OK)
            journal_append(models[step->stream], i % CACHED_VALUES);
        else if (step->action == GRAPH && error->status == CUEXEC_OK)
            journal_append(models[step->stream], GRAPH_VALUE);
        else if (step->action == COPY && error->status == CUEXEC_OK)
            step->mark = models[step->stream]->count;
    }
}

static cuexec_status fail_as_planned(void *native, void *step)
{
    (void)native;
    return failure_of((size_t)((struct step *)step - steps)).status;
}

static cuexec_status note_step(void *step)
{
    journal_append(journals[STREAMS], (uint64_t)((struct step *)step - steps));
    return CUEXEC_OK;
}

static cuexec_status append_step(void *native, void *arg)
{
    const struct step *step = arg;
    return native_append(native, journals[step->stream], (uint64_t)(step - steps));
}

static cuexec_status switch_window(void *native, void *on)
{
    return fx.gpu ? fx.gpu->set_window(native, on ? journals[0] : NULL) : CUEXEC_OK;
}

/* Returns a future or NULL. */
static cuexec_future *change(size_t index, cuexec_stream *stream)
{
    cuexec_kernel_options options = kernel_options(K_STAMP);
    cuexec_kernel *again;
    if (index % 3 == 0)
        return cuexec_stream_call(stream, switch_window, index % 4 ? NULL : stream);
    if (index % 3 == 1 && fx.gpu)
        assert_ok(fx.gpu->set_limit_and_carveout(1024 + 16 * (index % 8), K_APPEND, index % 100));
    if (index % 3 == 2) {
        assert_ok(cuexec_kernel_register(fx.runtime, &options, &again));
        assert_ok(cuexec_kernel_unregister(again));
    }
    return NULL;
}

/* Urgent streams pass it if another thread has submitted it. */
static cuexec_status submit_plain(void *arg)
{
    struct step *step = arg;
    step->future = cuexec_future_new(fx.runtime, note_step, step);
    return CUEXEC_OK;
}

/* Returns the step's future, if it has one. */
static cuexec_future *submit(size_t index, cuexec_stream *stream)
{
    struct step *step = &steps[index];
    struct journal *journal = journals[step->stream];
    switch (step->action) {
    case LAUNCH:
    case REFUSED_LAUNCH:
        assert_ok(launch(stream, step->kernel, step->shape, journal, index));
        return NULL;
    case BAD_LAUNCH:
        assert_invalid(launch_badly(stream), "block");
        return NULL;
    case RECOVER:
        assert_ok(cuexec_stream_recover(stream));
        return NULL;
    case STREAM_CLOSURE:
    case CANCELLED_CLOSURE:
        return call_append(stream, journal, index);
    case CAPTURABLE_CLOSURE:
        return cuexec_stream_call_capturable(stream, append_step, step);
    case CACHED_CLOSURE:
        assert_ok(cuexec_stream_call_cached(stream, append_on_stream,
                                            &(struct journal_entry){journal, index % CACHED_VALUES},
                                            sizeof(struct journal_entry)));
        return NULL;
    case COPY:
        assert_ok(cuexec_stream_memcpy(stream, &marks[index], &journal->count, sizeof *marks));
        return NULL;
    case GRAPH:
        assert_ok(cuexec_stream_launch_graph(stream, graphs[step->stream]));
        return NULL;
    case FORGET:
        return cuexec_stream_forget_cached(stream);
    case CHANGE:
        return change(index, stream);
    case FAILING_CLOSURE:
        return cuexec_stream_call(stream, fail_as_planned, step);
    case PLAIN_CLOSURE:
        assert_ok(index % 2 ? thread_join(thread_start(submit_plain, step)) : submit_plain(step));
        threads_join_all();
        return step->future;
    case FLUSH:
        return cuexec_stream_flush(stream);
    case SYNC:
        return cuexec_stream_sync(stream);
    default:
        return NULL;
    }
}

/* Checks the futures from `first` up to `end`, and folds their messages into `digest`. */
static uint64_t settle(size_t first, size_t end, uint64_t digest)
{
    for (struct step *step = &steps[first]; step < &steps[end]; step++) {
        if (!step->future)
            continue;
        assert_status(cuexec_future_wait(step->future), step->expected.status);
        assert_int_equal(cuexec_future_origin(step->future), step->expected.origin);
        for (const char *letter = cuexec_future_message(step->future); *letter; letter++)
            digest = fold(digest, (unsigned char)*letter);
        cuexec_future_drop(step->future);
    }
    return digest;
}

/* Returns a digest of the messages, which the model does not know. */
static uint64_t run_on_device(void)
{
    cuexec_stream *streams[STREAMS];
    for (size_t i = 0; i < STREAMS; i++) {
        cuexec_stream_options options = CUEXEC_STREAM_OPTIONS_INIT;
        options.name = (char[]){(char)('a' + i), '\0'};
        options.priority = step_count % 2 ? -(int)(i % 3) : 0;
        options.flags = step_count % 3 ? CUEXEC_STREAM_COALESCE : 0;
        streams[i] = stream_with(options);
    }
    struct gate *gate = NULL;
    size_t settled = 0;
    uint64_t digest = 0;
    for (size_t i = 0; i < step_count; i++) {
        struct step *step = &steps[i];
        step->future = submit(i, streams[step->stream]);
        if (step->action == CANCELLED_CLOSURE)
            assert_true(cuexec_future_cancel(step->future));
        if (step->action == HOLD_OWNER)
            gate = gate_owner();
        if (step->action == SETTLE) {
            if (gate)
                gate_open(gate);
            digest = settle(settled, i, digest);
            settled = i;
        }
    }
    for (size_t i = 0; i < STREAMS; i++)
        stream_destroy(streams[i]);
    return digest;
}

static uint64_t check_program(uint64_t seed)
{
    fixture_note("seed %" PRIu64, seed);
    for (size_t i = 0; i < COUNT(journals); i++)
        journals[i]->count = models[i]->count = 0;
    kernel(K_NESTED); /* registering needs the owner, which the program may hold */
    kernel(K_CLUSTER);
    generate(seed);
    run_in_model();
    memset(marks, 0, step_count * sizeof *marks);
    uint64_t digest = run_on_device();
    for (size_t i = 0; i < step_count; i++)
        assert_int_equal(marks[i], steps[i].mark);
    for (size_t i = 0; i < COUNT(journals); i++)
        assert_journals_equal(journals[i], models[i]);
    return digest;
}

static void capture_graphs(void)
{
    for (size_t i = 0; i < STREAMS; i++)
        graphs[i] = graph_of_range(journals[i], GRAPH_VALUE, GRAPH_VALUE + 1);
}

TEST(random_programs_give_the_same_bytes_and_errors_fused_unfused_and_in_a_model, NO_RUNTIME)
{
    for (size_t i = 0; i < COUNT(journals); i++) {
        journals[i] = journal_new(MAX_STEPS);
        models[i] = journal_new(MAX_STEPS);
    }
    marks = memory_new(MAX_STEPS * sizeof *marks);
    size_t seeds = test_is_instrumented() ? INSTRUMENTED_SEEDS : SEEDS;
    uint64_t messages[SEEDS];

    fixture_start_unfused();
    capture_graphs();
    for (size_t i = 0; i < seeds; i++)
        messages[i] = check_program(random_first_seed() + i);
    cuexec_stats unfused = stats_now();
    assert_int_equal(unfused.launches_fused, 0);

    fixture_start(fixture_options());
    capture_graphs();
    for (size_t i = 0; i < seeds; i++)
        assert_int_equal(check_program(random_first_seed() + i), messages[i]);
    cuexec_stats fused = stats_now();
    print_message("%" PRIu64 " of %" PRIu64 " launches were fused\n", fused.launches_fused,
                  unfused.launches_single);
    assert_int_equal(fused.launches_fused + fused.launches_single, unfused.launches_single);
    assert_true(fused.launches_fused > unfused.launches_single / 20);
}
