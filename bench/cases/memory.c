/* How much memory cuexec takes. All figures come from one runtime, the process's first. */
#include "cases/hash.h"
#include "cases/table.h"
#include "device/kernels.h"
#include "device/lane.h"
#include "harness/util.h"

#include <errno.h>
#include <malloc.h>
#include <math.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MIB (1024.0 * 1024.0)

enum {
    POOL_STREAMS = 64,
    FUTURES = 8192, /* Of each kind. A runtime takes this many without blocking. */
    /* A burst goes out as chains of 8, 24 and then 64 launches, once it has been seen thrice. */
    LEAD_LAUNCHES = 8 + 24,
    LONGEST_CHAIN = 64,
    REPEATS = 4,
    MILLION = 1000000,
    FURTHER_MILLIONS = 2,
    BATCH_LAUNCHES = 16,
    BATCH_CLOSURES = 108,
};

bench_gauge idle_device_memory = {"bytes", 16 * MIB, NAN};
bench_gauge idle_host_memory = {"bytes", 16 * MIB, NAN};
bench_gauge future_memory = {"bytes/future", 256, NAN};
bench_gauge graph_cache_memory = {"bytes", 64 * MIB, NAN};
/* Nothing should grow. This allows for the allocators' noise: half a byte for each operation. */
bench_gauge memory_growth = {"bytes", MIB, NAN};

typedef struct subject {
    const bench_device *device;
    cuexec_runtime *runtime;
    bench_lanes *lanes;
    running_hash hash;
    sem_t held, released;
} subject;

static double device_bytes(const bench_device *device)
{
    return device->used_bytes ? (double)device->used_bytes() : NAN;
}

static double resident_bytes(void)
{
    char line[128];
    char *second = NULL;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof(line), file))
        die("cannot read /proc/self/statm");
    fclose(file);
    (void)strtod(line, &second);
    return strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE);
}

static double heap_bytes(void)
{
    struct mallinfo2 info = mallinfo2();
    return (double)(info.uordblks + info.hblkhd);
}

static double greater(double a, double b)
{
    return a > b ? a : b;
}

static void take(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0 && errno == EINTR)
        continue;
}

static cuexec_status stay(void *arg)
{
    subject *self = arg;
    sem_post(&self->held);
    take(&self->released);
    return CUEXEC_OK;
}

/* Until `released` is posted, whatever is submitted piles up. */
static void hold_owner(subject *self)
{
    cuexec_future_detach(cuexec_future_new(self->runtime, stay, self));
    take(&self->held);
}

static cuexec_status do_nothing(void *arg)
{
    (void)arg;
    return CUEXEC_OK;
}

static void launch(subject *self, unsigned kernel)
{
    hash_launch(&self->hash, self->lanes, 0, kernel, 0);
}

/* The dearer of a closure's future and a sync's, with the allocator's overhead. */
static double measure_futures(subject *self)
{
    static cuexec_future *futures[2][FUTURES];
    cuexec_stream *stream = NULL;
    check_status(cuexec_stream_new(self->runtime, NULL, &stream), "cuexec_stream_new");

    hold_owner(self);
    double at_first = heap_bytes();
    for (size_t i = 0; i < FUTURES; i++)
        futures[0][i] = cuexec_future_new(self->runtime, do_nothing, NULL);
    double between = heap_bytes();
    for (size_t i = 0; i < FUTURES; i++)
        futures[1][i] = cuexec_stream_sync(stream);
    double at_last = heap_bytes();
    sem_post(&self->released);

    for (size_t kind = 0; kind < COUNT_OF(futures); kind++)
        for (size_t i = 0; i < FUTURES; i++)
            check_status(cuexec_future_await(futures[kind][i]), "a pending future");
    check_status(cuexec_stream_destroy(stream), "cuexec_stream_destroy");
    return greater(between - at_first, at_last - between) / FUTURES;
}

/* Offers twice as many of the longest chains as the cache keeps. They differ only in their last two
 * kernels, so that few shorter chains take up places. Returns the peak, since a full cache may
 * later trade long chains for short ones. */
static double measure_graph_cache(subject *self)
{
    double before = device_bytes(self->device);
    double peak = before;
    for (unsigned burst = 0; burst < MIX_KERNELS * MIX_KERNELS * REPEATS; burst++) {
        unsigned chain = burst / REPEATS;
        hold_owner(self);
        for (unsigned i = 2; i < LEAD_LAUNCHES + LONGEST_CHAIN; i++)
            launch(self, 0);
        launch(self, chain / MIX_KERNELS);
        launch(self, chain % MIX_KERNELS);
        sem_post(&self->released);
        lane_wait(self->lanes, 0);
        if (burst % REPEATS == REPEATS - 1)
            peak = greater(peak, device_bytes(self->device));
    }
    if (device_stats(self->runtime).launches_fused == 0)
        die("no launch went out in a graph");
    return peak - before;
}

static void operate(subject *self, unsigned operations)
{
    for (unsigned done = 0; done < operations; done += BATCH_LAUNCHES + BATCH_CLOSURES + 1) {
        for (unsigned i = 0; i < BATCH_LAUNCHES; i++)
            launch(self, i % MIX_KERNELS);
        for (unsigned i = 0; i < BATCH_CLOSURES; i++)
            cuexec_future_detach(cuexec_future_new(self->runtime, do_nothing, NULL));
        lane_wait(self->lanes, 0);
    }
}

/* The most that any grows of the heap, resident memory and the device's memory. */
static double measure_growth(subject *self)
{
    operate(self, MILLION);
    double device = device_bytes(self->device);
    double resident = resident_bytes();
    double heap = heap_bytes();
    operate(self, FURTHER_MILLIONS * MILLION);
    double host = greater(heap_bytes() - heap, resident_bytes() - resident);
    return greater(device_bytes(self->device) - device, host);
}

/* What the device has in use with as many streams and no runtime. */
static double bytes_with_plain_streams(const bench_device *device)
{
    if (!device->used_bytes)
        return NAN;
    bench_lanes *lanes = lanes_new_pool(&(bench_setup){.device = device}, POOL_STREAMS);
    double bytes = device_bytes(device);
    lanes_destroy(lanes);
    return bytes;
}

void measure_memory(const bench_device *device)
{
    subject self = {.device = device};

    enter_stage(0, "memory", "an idle runtime");
    sem_init(&self.held, 0, 0);
    sem_init(&self.released, 0, 0);
    double resident_before = resident_bytes();
    double device_before = bytes_with_plain_streams(device);
    self.runtime = device_start_runtime(device->ordinal);
    self.lanes =
        lanes_new_pool(&(bench_setup){.device = device, .runtime = self.runtime}, POOL_STREAMS);
    lanes_wait_all(self.lanes, 0, 0);
    idle_device_memory.bytes = device_bytes(device) - device_before;
    idle_host_memory.bytes = resident_bytes() - resident_before;

    enter_stage(0, "memory", "pending futures");
    future_memory.bytes = measure_futures(&self);

    enter_stage(NS_PER_S, "memory", "the graph cache");
    self.hash = hash_new(device, 0);
    graph_cache_memory.bytes = measure_graph_cache(&self);

    enter_stage(NS_PER_S, "memory", "growth");
    memory_growth.bytes = measure_growth(&self);
    hash_check(&self.hash, device);

    enter_stage(0, "memory", "cleaning up");
    lanes_destroy(self.lanes);
    check_status(cuexec_runtime_destroy(self.runtime), "cuexec_runtime_destroy");
    hash_free(&self.hash, device);
    sem_destroy(&self.held);
    sem_destroy(&self.released);
}
