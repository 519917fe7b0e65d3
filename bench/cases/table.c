#include "cases/table.h"

#include "harness/util.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A floor and a target, against direct calls and against a fixed graph. */
#define GOALS(...) .goals[SIDE_DIRECT] = {__VA_ARGS__}
#define GRAPH(...) .rival = SIDE_GRAPH, .goals[SIDE_GRAPH] = {__VA_ARGS__}
#define COALESCED .stream_flags = CUEXEC_STREAM_COALESCE

#define CPU_CAVEAT "The cost is CPU time, and this baseline spins. See the row with -blocking."
#define COPY_CAVEAT \
    "cuexec copies on up to 8 threads, this baseline on one. See the row with -staged."

/* The name, the workload, the clients and the burst come first. */
static const bench_case listed_cases[] = {
    {"decode-1", &decoding, 1, SMALL_MODEL, GOALS(0, 1.7), GRAPH(0, 0.85)},
    {"decode-8", &decoding, 8, SMALL_MODEL, GOALS(0, 2.6), GRAPH(0, 0.7), .stretch = 2},
    {"decode-large", &decoding, 1, LARGE_MODEL, GRAPH(0, 0.95), .stretch = 2, .slow = true},
    {"solver", &solving, 1, 128, GOALS(0, 2.2), GRAPH(0, 0.85)},
    {"stencil", &relaxing, 1, 512, GOALS(0, 1.5), GRAPH(0, 0)},
    {"once", &eliminating, 1, 256, GOALS(0, 0.7), .slow = true},
    {"dependent", &dependent_layers, 1, 1024, GRAPH(0, 0.9)},
    {"serve", &serving, 8, 16, GOALS(1.5, 2.4), GRAPH(0, 0)},

    {"wait-uneven", &uneven_waits, 1, 1, GOALS(0, 0.98),
     .caveat = "The cost is the wall time for each microsecond that a kernel runs."},
    {"sparse", &plain_serving, 1, 16, GOALS(0, 1.2), .cost = COST_P50, .rate = 667,
     .caveat = "The cost is the median latency."},
    {"urgent", &urgent_requests, 2, 1, GOALS(0, 0.5), .cost = COST_P99, .stretch = 2,
     .caveat = "The cost is the p99 of the urgent stream's latency."},
    {"wait-cpu", &long_wait, 1, 1, GOALS(20, 25), .rival = SIDE_BLOCKING, .cost = COST_CPU,
     .kernel_ns = 500 * NS_PER_MS, .few_rounds = true, .caveat = CPU_CAVEAT},

    {"closure-1", &awaited_closures, 1, 1, GOALS(15, 0),
     .caveat = "cuexec's threads spin, where this baseline's queue always sleeps."},
    {"closure-8", &detached_closures, 8, 256, GOALS(2.2, 0)},
    {"launch-1-1", &cycling_launches, 1, 1, GOALS(1.05, 0)},
    {"launch-1-8", &cycling_launches, 1, 8, GOALS(1.55, 0)},
    {"launch-1-64", &cycling_launches, 1, 64, GOALS(2.25, 0)},
    {"launch-1-4096", &cycling_launches, 1, 4096, GOALS(2.55, 0)},
    {"launch-8-64", &cycling_launches, 8, 64, GOALS(2.7, 4)},
    {"launch-64-1", &cycling_launches, 64, 1, GOALS(0.42, 0.85)},
    {"launch-64-1-cpu", &cycling_launches, 64, 1, GOALS(0.8, 1.5), .rival = SIDE_BLOCKING,
     .cost = COST_CPU, .caveat = CPU_CAVEAT},
    {"launch-64-8", &cycling_launches, 64, 8, GOALS(1.1, 1.8)},
    {"launch-64-64", &cycling_launches, 64, 64, GOALS(1.7, 3)},
    {"coalesced-64-1", &single_launches, 64, 1, GOALS(0, 2), GRAPH(0, 1.3), COALESCED},
    {"coalesced-loop", &event_loops, 1, 64, GOALS(0, 4), COALESCED,
     .caveat = "The latencies are those of one turn of the loop, not of a request."},
    {"coalesced-serve", &plain_serving, 64, 2, GOALS(0, 2), COALESCED},
    {"launch-large", &cycling_launches, 1, 32, GOALS(0.97, 0), .kernel_ns = 200 * NS_PER_US},
    {"launch-random", &random_launches, 1, 64, GOALS(1.1, 0)},
    {"launch-alone", &lone_launches, 1, 1, GOALS(0, 1), .cost = COST_BUSY,
     .caveat = "cuexec's cost is the owner's work alone: not the caller's, nor the spinning."},
    {"replay-64", &replays, 1, .burst = 64},
    {"cublas-32", &blas_bursts, 1, 32, GOALS(0, 1)},
    {"host-fn", &host_functions, 8, 8, GOALS(3, 0)},
    {"sync-all", &pool_syncs, 1, 4, GOALS(0, 0.9)},
    {"copy-up", &pageable_uploads, 1, 1, GOALS(3.5, 0), .rival = SIDE_STAGED, .few_rounds = true,
     .caveat = COPY_CAVEAT},
    {"copy-down", &pageable_downloads, 1, 1, GOALS(2, 0), .rival = SIDE_STAGED, .few_rounds = true,
     .caveat = COPY_CAVEAT},
    {"copy-pinned", &pinned_uploads, 1, 1, GOALS(0.96, 0), .few_rounds = true},

    {"memory-idle-device", .gauge = &idle_device_memory, GOALS(0, 1)},
    {"memory-idle-host", .gauge = &idle_host_memory, GOALS(0, 1)},
    {"memory-future", .gauge = &future_memory, GOALS(0, 1)},
    {"memory-graph-cache", .gauge = &graph_cache_memory, GOALS(0, 1)},
    {"memory-growth", .gauge = &memory_growth, GOALS(0, 1)},
};

static const char *const suffixes[SIDE_COUNT] = {
    [SIDE_DIRECT] = "",
    [SIDE_GRAPH] = "-graph",
    [SIDE_BLOCKING] = "-blocking",
    [SIDE_STAGED] = "-staged",
};

static void add_row(row_list *list, const bench_case *spec, bench_side baseline)
{
    if (list->count == MAX_ROWS)
        die("a run has at most %d rows", MAX_ROWS);
    bench_row *row = &list->rows[list->count++];
    *row = (bench_row){.spec = *spec, .baseline = baseline};
    snprintf(row->case_name, sizeof(row->case_name), "%s", spec->name);
    snprintf(row->name, sizeof(row->name), "%s%s", spec->name, suffixes[baseline]);
    row->spec.name = row->case_name;
}

void rows_add_listed(row_list *list, bool slow_too)
{
    for (size_t i = 0; i < COUNT_OF(listed_cases); i++) {
        if (listed_cases[i].slow && !slow_too)
            continue;
        add_row(list, &listed_cases[i], SIDE_DIRECT);
        if (listed_cases[i].rival)
            add_row(list, &listed_cases[i], listed_cases[i].rival);
    }
}

static void add_bursts(row_list *list, unsigned clients, const char *cpus)
{
    for (unsigned burst = 1; burst <= 64; burst *= 8) {
        char name[sizeof(list->rows[0].name)];
        snprintf(name, sizeof(name), "launch-%u-%u%s", clients, burst, cpus);
        rows_add_named(list, name);
        if (*cpus)
            add_row(list, &list->rows[list->count - 1].spec, SIDE_BLOCKING);
    }
}

void rows_add_scaling(row_list *list)
{
    static const unsigned clients[] = {1, 2, 4, 16, 64, 256};
    static const unsigned confined_clients[] = {1, 8, 64, 256};
    static const char *const confinements[] = {"@4cpus", "@2cpus"};
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        add_bursts(list, clients[i], "");
    for (size_t i = 0; i < COUNT_OF(confinements); i++)
        for (size_t j = 0; j < COUNT_OF(confined_clients); j++)
            add_bursts(list, confined_clients[j], confinements[i]);
}

/* Reads `prefix` and a number from 1 to `max`, and moves `text` past them. */
static bool read_count(const char **text, const char *prefix, unsigned max, unsigned *out)
{
    size_t length = strlen(prefix);
    if (strncmp(*text, prefix, length) != 0 || !isdigit((unsigned char)(*text)[length]))
        return false;

    char *end = NULL;
    unsigned long count = strtoul(*text + length, &end, 10);
    *text = end;
    *out = (unsigned)count;
    return count >= 1 && count <= max;
}

static bool find_case(const char *name, bench_case *out)
{
    for (size_t i = 0; i < COUNT_OF(listed_cases); i++) {
        if (strcmp(name, listed_cases[i].name) == 0) {
            *out = listed_cases[i];
            return true;
        }
    }

    const char *rest = name;
    *out = (bench_case){.name = name, .workload = &cycling_launches};
    if (!read_count(&rest, "launch-", MAX_CLIENTS, &out->clients) ||
        !read_count(&rest, "-", MAX_BURST, &out->burst))
        return false;
    if (strncmp(rest, "-cpu", strlen("-cpu")) == 0) {
        out->cost = COST_CPU;
        out->caveat = CPU_CAVEAT;
        rest += strlen("-cpu");
    }
    return *rest == '\0' ||
           (read_count(&rest, "@", MAX_CPUS, &out->cpus) && strcmp(rest, "cpus") == 0);
}

bool rows_add_named(row_list *list, const char *name)
{
    char stem[sizeof(list->rows[0].name)];
    size_t length = strlen(name);
    for (bench_side side = SIDE_DIRECT; side < SIDE_COUNT && length < sizeof(stem); side++) {
        size_t tail = strlen(suffixes[side]);
        bench_case spec;
        if (length < tail || strcmp(name + length - tail, suffixes[side]) != 0)
            continue;
        snprintf(stem, sizeof(stem), "%.*s", (int)(length - tail), name);
        if (find_case(stem, &spec) &&
            (side == SIDE_DIRECT ||
             (spec.workload && spec.workload->more_sides & SIDE_BIT(side)))) {
            add_row(list, &spec, side);
            return true;
        }
    }
    return false;
}
