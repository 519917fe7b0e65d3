#include "support.h"

#include <inttypes.h>

static cuexec_kernel *handles[KERNEL_COUNT];

cuexec_kernel *kernel(enum kernel_id id)
{
    if (!handles[id]) {
        cuexec_kernel_options options = kernel_options(id);
        assert_ok(cuexec_kernel_register(fx.runtime, &options, &handles[id]));
    }
    return handles[id];
}

void kernels_register(void)
{
    for (enum kernel_id id = 0; id < KERNEL_COUNT; id++) {
        handles[id] = NULL;
        if (id < FIRST_LATE_KERNEL && (fx.gpu || kernel_options(id).twin))
            kernel(id);
    }
}

void *gpu_only_handle(enum gpu_only_kernel id)
{
    void *handle = NULL;
    assert_ok(fx.gpu->resolve(fx.gpu->gpu_only_symbol(id), &handle));
    return handle;
}

cuexec_kernel *gpu_only(enum gpu_only_kernel id)
{
    cuexec_kernel_options options = CUEXEC_KERNEL_OPTIONS_INIT;
    options.symbol = gpu_only_handle(id);
    cuexec_kernel *registered;
    assert_ok(cuexec_kernel_register(fx.runtime, &options, &registered));
    return registered;
}

cuexec_status launch_gpu_only(cuexec_stream *stream, cuexec_kernel *kernel, int *out, int n)
{
    return cuexec_stream_launch(stream, kernel, ONE, ONE, 0, (void *[]){&out, &n});
}

bool have_clusters(void)
{
    return !fx.gpu || fx.gpu->has_clusters;
}

cuexec_launch_options shape_of(unsigned blocks, unsigned threads)
{
    cuexec_launch_options shape = CUEXEC_LAUNCH_OPTIONS_INIT;
    shape.grid.x = blocks;
    shape.block.x = threads;
    return shape;
}

const void *ignored_attribute(void)
{
    static const uint64_t zeros[16];
    return zeros;
}

cuexec_launch_options shape_that_a_gpu_refuses(void)
{
    cuexec_launch_options shape = CUEXEC_LAUNCH_OPTIONS_INIT;
    shape.shared_bytes = ROOMY_SHARED_BYTES;
    return shape;
}

cuexec_status launch(cuexec_stream *stream, enum kernel_id id, cuexec_launch_options shape,
                     struct journal *journal, uint64_t value)
{
    return cuexec_stream_launch_with(stream, kernel(id), &shape, (void *[]){&journal, &value});
}

void launch_in_model(enum kernel_id id, cuexec_launch_options shape, struct journal *journal,
                     uint64_t value)
{
    assert_ok(kernel_options(id).twin(&shape, (void *[]){&journal, &value}));
}

cuexec_status append(cuexec_stream *stream, struct journal *journal, uint64_t value)
{
    void *args[] = {&journal, &value};
    return cuexec_stream_launch(stream, kernel(K_APPEND), ONE, ONE, 0, args);
}

cuexec_status append_range(cuexec_stream *stream, struct journal *journal, uint64_t first,
                           uint64_t end)
{
    cuexec_status status = CUEXEC_OK;
    for (uint64_t value = first; value < end && status == CUEXEC_OK; value++)
        status = append(stream, journal, value);
    return status;
}

cuexec_status launch_empty(cuexec_stream *stream)
{
    return cuexec_stream_launch(stream, kernel(K_EMPTY), ONE, ONE, 0, NULL);
}

cuexec_status launch_badly(cuexec_stream *stream)
{
    return launch(stream, K_APPEND, shape_of(1, 4096), NULL, 0);
}

static cuexec_status append_on_host(void *arg)
{
    const struct journal_entry *entry = arg;
    journal_append(entry->journal, entry->value);
    return CUEXEC_OK;
}

cuexec_status native_append(void *native, struct journal *journal, uint64_t value)
{
    if (fx.gpu)
        return fx.gpu->launch(native, K_APPEND, (void *[]){&journal, &value});
    struct journal_entry *entry = memory_new(sizeof *entry);
    *entry = (struct journal_entry){journal, value};
    return cuexec_host_enqueue(native, append_on_host, entry);
}

cuexec_status append_on_stream(void *native, void *arg)
{
    const struct journal_entry *entry = arg;
    return native_append(native, entry->journal, entry->value);
}

cuexec_future *call_append(cuexec_stream *stream, struct journal *journal, uint64_t value)
{
    struct journal_entry entry = {journal, value};
    return cuexec_stream_call_copy(stream, append_on_stream, &entry, sizeof entry, NULL);
}

struct journal *journal_new(size_t capacity)
{
    struct journal *journal = memory_new(sizeof *journal);
    journal->capacity = capacity;
    journal->entries = memory_new(capacity * sizeof *journal->entries);
    return journal;
}

void check_journal(struct place place, const struct journal *journal, const uint64_t *entries,
                   size_t count)
{
    if (count > journal->capacity)
        check_fail(place, "the journal has no room for %zu entries", count);
    for (size_t i = 0; i < count && i < journal->count; i++) {
        uint64_t expected = entries ? entries[i] : i;
        if (journal->entries[i] != expected)
            check_fail(place, "entry %zu is %" PRIu64 ", expected %" PRIu64, i, journal->entries[i],
                       expected);
    }
    if (journal->count != count)
        check_fail(place, "%" PRIu64 " entries, expected %zu", journal->count, count);
}
