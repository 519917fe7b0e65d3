/* Gaussian elimination with two kernels for each row, run once in a new process. The clock covers
 * all that the program does with the GPU once the CUDA context exists: starting cuexec, loading the
 * kernels, allocating, copying and waiting. Nothing repeats, so there is no fixed graph. */
#include "programs/program.hpp"

#include <algorithm>
#include <cinttypes>
#include <string>
#include <unistd.h>

extern "C" {
#include "harness/trial.h"
}

namespace
{

constexpr unsigned THREADS = 256;
constexpr unsigned TILE = 16;

/* The matrix has n rows of n + 1 numbers, the last of which is the right-hand side. */
__global__ void find_factors(float *factors, const float *matrix, int n, int pivot)
{
    int row = pivot + 1 + blockIdx.x * blockDim.x + threadIdx.x;
    if (row < n)
        factors[row] = matrix[row * (n + 1) + pivot] / matrix[pivot * (n + 1) + pivot];
}

__global__ void subtract_pivot_row(float *matrix, const float *factors, int n, int pivot)
{
    int row = pivot + 1 + blockIdx.y * TILE + threadIdx.y;
    int column = pivot + blockIdx.x * TILE + threadIdx.x;
    if (row < n && column <= n)
        matrix[row * (n + 1) + column] -= factors[row] * matrix[pivot * (n + 1) + column];
}

struct times {
    uint64_t wall_ns, cpu_ns;
    uint64_t start_up_ns; /* Until the first two launches have returned, but for allocating. */
};

template <class Stream> times eliminate(std::vector<float> &on_host, int n)
{
    const uint64_t began = now_ns(), cpu_before = process_cpu_ns();
    times took = {};
    Stream stream(nullptr);
    const uint64_t stream_made = now_ns();
    device_array<float> matrix(on_host.size()), factors(n);

    const uint64_t allocated = now_ns();
    stream.copy(matrix, on_host.data(), matrix.bytes());
    for (int pivot = 0; pivot < n - 1; pivot++) {
        stream.template launch<find_factors>(blocks_for(n, THREADS), THREADS, factors.get(),
                                             matrix.get(), n, pivot);
        stream.template launch<subtract_pivot_row>(
            dim3(blocks_for(n + 1, TILE), blocks_for(n, TILE)), dim3(TILE, TILE), matrix.get(),
            factors.get(), n, pivot);
        if (pivot == 0)
            took.start_up_ns = stream_made - began + now_ns() - allocated;
    }
    stream.copy(on_host.data(), matrix, matrix.bytes());
    stream.wait();
    took.wall_ns = now_ns() - began;
    took.cpu_ns = process_cpu_ns() - cpu_before;
    return took;
}

/* The CPU picks the solution, and finds it again from the triangle that the GPU leaves. */
template <class Stream> times solve_and_check(int n)
{
    std::vector<float> matrix(size_t(n) * (n + 1)), solution(n), found(n);
    auto at = [&](int row, int column) -> float & { return matrix[row * (n + 1) + column]; };
    for (int i = 0; i < n; i++)
        solution[i] = noise(~uint64_t(i));
    for (int row = 0; row < n; row++) {
        for (int i = 0; i < n; i++) {
            at(row, i) = noise(row * n + i) + (i == row ? n / 4.0F : 0);
            at(row, n) += at(row, i) * solution[i];
        }
    }
    times took = eliminate<Stream>(matrix, n);
    for (int row = n; row-- > 0;) {
        float rest = at(row, n);
        for (int i = row + 1; i < n; i++)
            rest -= at(row, i) * found[i];
        found[row] = rest / at(row, row);
    }
    expect_close("the solution", found, solution, 1e-4);
    return took;
}

/* The harness's side of it, in the first process. */
struct launcher {
    std::string command;
    std::vector<uint64_t> start_up_ns;
};

void *launcher_new(const bench_setup *setup)
{
    return new launcher{"exec /proc/" + std::to_string(getpid()) + "/exe " ONCE_OPTION " " +
                            (setup->runtime ? "cuexec " : "direct ") +
                            std::to_string(setup->device->ordinal) + " " +
                            std::to_string(setup->spec->burst),
                        {}};
}

round_totals run_process(void *state)
{
    launcher *self = static_cast<launcher *>(state);
    times took = {};
    FILE *output = popen(self->command.c_str(), "r");
    if (!output || fread(&took, sizeof took, 1, output) != 1 || pclose(output) != 0)
        die("the new process failed");
    self->start_up_ns.push_back(took.start_up_ns);
    return {took.wall_ns, took.cpu_ns, 0, 1};
}

void add_start_up(bench_trial *trial, bench_result *result)
{
    double *medians = result_add_detail(result, "start-up");
    for (bench_side side : {SIDE_CUEXEC, SIDE_DIRECT}) {
        std::vector<uint64_t> &all = static_cast<launcher *>(trial_state(trial, side))->start_up_ns;
        std::sort(all.begin(), all.end());
        medians[side] = double(all[all.size() / 2]);
    }
}

bench_workload make_workload()
{
    bench_workload made = {};
    made.unit = "run";
    made.obstacle = needs_gpu;
    made.open = launcher_new;
    made.round = run_process;
    made.add_details = add_start_up;
    made.close = [](void *state) { delete static_cast<launcher *>(state); };
    return made;
}

} // namespace

const bench_workload eliminating = make_workload();

/* The arguments are the side, the GPU's ordinal and the number of rows. */
int once_main(char **args)
{
    enter_stage(0, "once", "the new process");
    if (!args[0] || !args[1] || !args[2])
        die(ONCE_OPTION " is for the benchmark's own use");
    CHECK(cudaSetDevice(std::stoi(args[1])));
    CHECK(cudaFree(nullptr));
    int n = std::stoi(args[2]);
    times took = std::string(args[0]) == "cuexec" ? solve_and_check<ported_stream>(n)
                                                  : solve_and_check<direct_stream>(n);
    return fwrite(&took, sizeof took, 1, stdout) == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
