/* What a capture would change about a closure's copies, and about what its libraries keep. */
#include "support/driver.h"
#include "support/support.h"

enum {
    BATCH = 8
};

struct upload {
    int *dst;
    int value;
};

static cuexec_status upload_from_stack(void *native, void *arg)
{
    const struct upload *upload = arg;
    int value = upload->value;
    return cudaMemcpyAsync(upload->dst, &value, sizeof value, cudaMemcpyDefault, native);
}

static cuexec_status upload_from_context(void *native, void *arg)
{
    const struct upload *upload = arg;
    return cudaMemcpyAsync(upload->dst, &upload->value, sizeof(int), cudaMemcpyHostToDevice,
                           native);
}

static cuexec_status upload_from_one_variable(void *native, void *arg)
{
    static struct upload reused;
    reused = *(struct upload *)arg;
    return upload_from_context(native, &reused);
}

static void spoil(void *upload)
{
    ((struct upload *)upload)->value = -1;
}

static const int values[BATCH] = {11, 12, 13, 14, 15, 16, 17, 18};

/* Piles them up, so that they are batched. */
static cuexec_buffer *submit_uploads(cuexec_stream_fn fn)
{
    cuexec_buffer *buffer = buffer_holding(zeros_new(sizeof values), sizeof values);
    struct gate *gate = gate_owner();
    const char *before = cuexec_label("uploader");
    for (int i = 0; i < BATCH; i++) {
        struct upload upload = {(int *)cuexec_buffer_data(buffer) + i, values[i]};
        cuexec_future_detach(
            cuexec_stream_call_capturable_copy(fx.stream, fn, &upload, sizeof upload, spoil));
    }
    cuexec_label(before);
    gate_open(gate);
    return buffer;
}

TEST(a_batched_copy_from_pageable_memory_has_the_bytes_that_were_there_when_its_closure_ran)
{
    for (int i = 0; i < 2; i++) {
        uint64_t before = stats_now().graphs_launched;
        cuexec_buffer *buffer = submit_uploads(i ? upload_from_context : upload_from_one_variable);
        assert_holds(fx.stream, buffer, values);
        assert_true(stats_now().graphs_launched > before);
    }
}

TEST(a_batched_copy_from_the_stack_fails_and_names_its_closure)
{
    cuexec_buffer *buffer = submit_uploads(upload_from_stack);
    assert_invalid(await_sync(fx.stream), "\"uploader\"");
    assert_contains(cuexec_last_message(), "on the stack");
    logged(CUEXEC_LOG_ERROR, "");
    assert_ok(cuexec_stream_recover(fx.stream));
    assert_holds(fx.stream, buffer, zeros_new(sizeof values));
}

static cuexec_status free_in_order(void *native, void *memory)
{
    return cudaFreeAsync(memory, native);
}

static cuexec_status synchronize(void *native, void *arg)
{
    (void)arg;
    return cudaStreamSynchronize(native);
}

static cuexec_status record(void *native, void *event)
{
    return cudaEventRecord(event, native);
}

static cuexec_status await_capturable(cuexec_stream_fn fn, void *arg)
{
    const char *before = cuexec_label("suspect");
    cuexec_future *future = cuexec_stream_call_capturable(fx.stream, fn, arg);
    cuexec_label(before);
    assert_ok(cuexec_stream_recover(fx.stream));
    return cuexec_future_await(future);
}

TEST(when_captures_are_checked_a_lone_closure_that_breaks_a_rule_shows_it_every_time)
{
    fixture_start_checking();
    static struct upload upload;
    upload.dst = cuexec_buffer_data(device_buffer(fx.stream, sizeof(int)));
    void *memory;
    cudaEvent_t event;
    assert_ok(cudaMallocAsync(&memory, KIB, NULL));
    assert_ok(cudaEventCreate(&event));
    for (int round = 0; round < 3; round++) {
        assert_invalid(await_capturable(upload_from_context, &upload), "pageable");
        assert_contains(cuexec_last_message(), "\"suspect\"");
        assert_int_not_equal(await_capturable(free_in_order, memory), CUEXEC_OK);
        assert_contains(cuexec_last_message(), "\"suspect\"");
        assert_int_not_equal(await_capturable(synchronize, NULL), CUEXEC_OK);
        assert_contains(cuexec_last_message(), "\"suspect\"");
        assert_ok(await_capturable(record, event));
        assert_int_not_equal(cudaEventQuery(event), cudaSuccess);
    }
    assert_ok(cudaFree(memory));
    assert_ok(cudaEventDestroy(event));
}

enum disguise {
    FILL_PITCH,
    COPY_PITCH,
    CLUSTER_WIDTH,
    DISGUISES,
};

static unsigned hidden_factor;

struct disguised {
    char *memory;
    void *kernel;
    uint64_t disguise;
};

static cuexec_status depend_on_hidden_factor(void *native, void *arg)
{
    struct disguised *work = arg;
    size_t pitch = (size_t)64 * hidden_factor;
    /* These two have no pitch, and are the same each time. */
    if (cudaMemsetAsync(work->memory, 0, 8, native) ||
        cudaMemcpyAsync(work->memory + 8, work->memory, 8, cudaMemcpyDefault, native))
        return OWN_CODE;
    if (work->disguise == FILL_PITCH)
        return cudaMemset2DAsync(work->memory, pitch, 1, 8, 2, native);
    if (work->disguise == COPY_PITCH)
        return cudaMemcpy2DAsync(work->memory, 32, work->memory + 256, pitch, 8, 2,
                                 cudaMemcpyDeviceToDevice, native);
    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {2 * hidden_factor, 1, 1}};
    const CUlaunchConfig config = {4, 1, 1, 1, 1, 1, 0, native, &cluster, 1};
    return driver_launch(work->kernel, &config, (void *[]){&work->memory, &(int){0}});
}

TEST(they_find_a_cached_closure_whose_pitch_or_cluster_is_not_in_its_context)
{
    fixture_start_checking();
    struct disguised work = {cuexec_buffer_data(device_buffer(fx.stream, KIB)),
                             gpu_only_handle(G_CLUSTER_SIZE), FILL_PITCH};
    for (; work.disguise < (have_clusters() ? DISGUISES : CLUSTER_WIDTH); work.disguise++) {
        fixture_note("disguise %d", (int)work.disguise);
        for (int round = 0; round < 3; round++) {
            hidden_factor = round < 2 ? 1 : 2;
            assert_ok(
                cuexec_stream_call_cached(fx.stream, depend_on_hidden_factor, &work, sizeof work));
            assert_status(await_sync(fx.stream), round < 2 ? CUEXEC_OK : CUEXEC_E_INVALID);
        }
        assert_contains(cuexec_last_message(), "other work than before");
        assert_ok(cuexec_stream_recover(fx.stream));
    }
}

static cuexec_status synchronize_the_device(void *arg)
{
    (void)arg;
    return cudaDeviceSynchronize();
}

static cuexec_status let_another_thread_synchronize(void *native, void *arg)
{
    (void)native;
    cuexec_status results[2];
    (void)cuexec_fork_join(synchronize_the_device, arg, do_nothing, arg, results);
    return CUEXEC_OK;
}

TEST(a_capture_that_a_device_synchronization_has_broken_says_so, OWN_PROCESS)
{
    struct gate *gate = gate_owner();
    for (int i = 0; i < BATCH; i++)
        cuexec_future_detach(
            cuexec_stream_call_capturable(fx.stream, let_another_thread_synchronize, NULL));
    gate_open(gate);
    assert_int_equal(await_sync(fx.stream), cudaErrorStreamCaptureInvalidated);
    assert_contains(cuexec_last_message(), "cudaDeviceSynchronize");
    logged(CUEXEC_LOG_ERROR, "");
}

static atomic_int objects_alive;

static void destroy_object(void *arg)
{
    (void)arg;
    objects_alive--;
}

/* As NCCL does with its communicator. */
static cuexec_status tie_object_to_graph(void *native, void *journal)
{
    CUstreamCaptureStatus state;
    cudaGraph_t graph = NULL;
    cudaUserObject_t object;
    objects_alive++;
    return CU(cuStreamGetCaptureInfo, 12030)(native, &state, NULL, &graph, NULL, NULL, NULL) ||
           cudaUserObjectCreate(&object, journal, destroy_object, 1,
                                cudaUserObjectNoDestructorSync) ||
           cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove) ||
           native_append(native, journal, 0);
}

static void run_batch_with_objects(void)
{
    struct journal *journal = journal_new(BATCH);
    struct gate *gate = gate_owner();
    for (int i = 0; i < BATCH; i++)
        cuexec_future_detach(
            cuexec_stream_call_capturable(fx.stream, tie_object_to_graph, journal));
    gate_open(gate);
    assert_ok(await_sync(fx.stream));
}

TEST(what_a_library_ties_to_a_batch_is_released_though_the_owner_waits_for_that_or_is_idle)
{
    run_batch_with_objects();
    struct gate *gate = gate_owner();
    assert_eventually(objects_alive == 0);
    gate_open(gate);
    run_batch_with_objects();
    assert_eventually(objects_alive == 0);
}

/* As cuBLAS does when it has no workspace. */
static cuexec_status append_with_scratch(void *native, void *journal)
{
    void *scratch;
    return cudaMallocAsync(&scratch, MIB, native) || native_append(native, journal, 7) ||
           cudaFreeAsync(scratch, native);
}

static cuexec_status capture_with_scratch(cuexec_stream *stream, void *journal)
{
    cuexec_future_detach(cuexec_stream_call(stream, append_with_scratch, journal));
    return CUEXEC_OK;
}

TEST(a_graph_that_allocates_can_be_replayed_on_two_streams_at_once, UNINSTRUMENTED)
{
    struct journal *journal = journal_new(4);
    cuexec_graph *graph = graph_new();
    cuexec_stream *other = stream_named("other");
    for (int capture = 0; capture < 2; capture++) {
        assert_ok(await_capture(graph, capture_with_scratch, journal));
        assert_ok(await_runtime());
        struct gate *owner = gate_owner();
        cuexec_future *first = cuexec_stream_replay(fx.stream, graph);
        cuexec_future *second = cuexec_stream_replay(other, graph);
        gate_open(owner);
        assert_ok(cuexec_future_await(first));
        assert_ok(cuexec_future_await(second));
    }
    assert_journal(journal, 7, 7, 7, 7);
}

static cuexec_status spoil_with_scratch(void *native, void *arg)
{
    (void)arg;
    void *scratch;
    cuexec_status status = cuexec_scratch_new(NULL, native, KIB, &scratch);
    if (status != CUEXEC_OK)
        return status;
    status = cudaStreamSynchronize(native);
    (void)cuexec_scratch_free(NULL, native, scratch);
    return status;
}

static cuexec_status capture_spoiler(cuexec_stream *stream, void *arg)
{
    cuexec_future_detach(cuexec_stream_call_capturable(stream, spoil_with_scratch, arg));
    return CUEXEC_OK;
}

TEST(the_scratch_of_a_capture_that_has_failed_counts_no_longer)
{
    assert_status(await_capture(graph_new(), capture_spoiler, NULL),
                  cudaErrorStreamCaptureUnsupported);
    assert_int_equal(memory_now().in_use, 0);
}
