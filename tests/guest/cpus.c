/* Which CPUs the library uses, by affinity, by name and by quota. */
#include "../support/support.h"

#include "base/cpus.h"

#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

enum {
    CLIENTS = 8,
    ROUNDS = 100,
};

static cuexec_status task_with_a_host_function(cuexec_task *task, void *runs)
{
    launch_empty(cuexec_task_stream(task));
    return cuexec_stream_host_fn(cuexec_task_stream(task), then_count, runs);
}

static cuexec_status be_a_client(void *pool)
{
    int runs = 0;
    for (int round = 0; round < ROUNDS; round++) {
        cuexec_future_await(cuexec_task_spawn(pool, task_with_a_host_function, &runs));
        await_call(do_count, &runs);
    }
    return runs == 2 * ROUNDS ? CUEXEC_OK : OWN_CODE;
}

static cpu_set_t cpus_of(pid_t thread)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    sched_getaffinity(thread, sizeof cpus, &cpus);
    return cpus;
}

static cpu_set_t only(int cpu)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    return one;
}

/* The process's CPUs, for a test that needs several. */
static cpu_set_t several_cpus(void)
{
    cpu_set_t all = cpus_of(0);
    if (CPU_COUNT(&all) < 2)
        skip();
    return all;
}

static pid_t thread_of(const char *status)
{
    return (pid_t)strtol(strstr(status, "\nPid:") + strlen("\nPid:"), NULL, 10);
}

static void bind_thread(const char *status, void *cpus)
{
    sched_setaffinity(thread_of(status), sizeof(cpu_set_t), cpus);
}

static cpu_set_t confine_process(void)
{
    /* A sanitizer starts a thread of its own with the program's first. */
    assert_ok(thread_join(thread_start(do_nothing, NULL)));
    cpu_set_t one = only(sched_getcpu());
    threads_visit("", bind_thread, &one);
    return one;
}

static cuexec_status note_cpus(void *cpus)
{
    *(cpu_set_t *)cpus = cpus_of(0);
    return CUEXEC_OK;
}

static void assert_code_runs_on(cpu_set_t expected)
{
    cpu_set_t owners, helpers;
    assert_ok(await_call(note_cpus, &owners));
    assert_ok(host_call(fx.stream, note_cpus, &helpers));
    assert_ok(await_sync(fx.stream));
    assert_true(CPU_EQUAL(&owners, &expected));
    assert_true(CPU_EQUAL(&helpers, &expected));
}

struct census {
    cpu_set_t expected;
    size_t strays;
};

static void count_stray(const char *status, void *arg)
{
    struct census *census = arg;
    cpu_set_t cpus = cpus_of(thread_of(status));
    census->strays += !CPU_EQUAL(&cpus, &census->expected);
}

static bool all_threads_are_on(cpu_set_t expected)
{
    struct census census = {expected, 0};
    return threads_visit("cuexec-", count_stray, &census) > 0 && census.strays == 0;
}

static void assert_library_runs_on(cpu_set_t expected)
{
    assert_code_runs_on(expected);
    assert_eventually(all_threads_are_on(expected));
    assert_in_range(cx_cpus(), 1, CPU_COUNT(&expected));
}

static cuexec_runtime_options options_on(const char *cpus)
{
    cuexec_runtime_options options = fixture_options();
    options.watchdog_ns = HOUR;
    options.cpus = cpus;
    return options;
}

TEST(many_clients_finish_on_one_cpu, OWN_PROCESS | NO_RUNTIME)
{
    cpu_set_t one = confine_process();
    fixture_start(options_on(NULL));
    assert_library_runs_on(one);
    threads_run(CLIENTS, be_a_client, pool_of(2), 0);
}

static void bind_this_thread(void)
{
    cpu_set_t one = only(sched_getcpu());
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
}

TEST(a_bound_thread_starts_the_library_on_the_cpus_of_the_whole_process, OWN_PROCESS | NO_RUNTIME)
{
    cpu_set_t all = several_cpus();
    unsigned usable = cx_cpus();
    thread_start(gate_pass, gate_new());
    bind_this_thread();
    fixture_start(options_on(NULL));
    assert_library_runs_on(all);
    assert_int_equal(cx_cpus(), usable);
}

TEST(a_lone_thread_that_openmp_may_have_bound_does_not_confine_the_library,
     OWN_PROCESS | NO_RUNTIME)
{
    cpu_set_t all = several_cpus();
    setenv("OMP_PROC_BIND", "true", 1);
    confine_process();
    fixture_start(options_on(NULL));
    assert_library_runs_on(all);
}

TEST(a_bound_thread_does_not_bind_the_other_side_of_its_fork_join, OWN_PROCESS | NO_RUNTIME)
{
    cpu_set_t all = several_cpus(), forked;
    thread_start(gate_pass, gate_new());
    bind_this_thread();
    assert_ok(cuexec_fork_join(note_cpus, &forked, do_nothing, NULL, NULL));
    assert_true(CPU_EQUAL(&forked, &all));
}

TEST(helpers_that_start_after_a_running_process_was_confined_stay_inside, OWN_PROCESS)
{
    several_cpus();
    assert_ok(await_sync(fx.stream));
    cpu_set_t one = confine_process();
    for (size_t i = threads_named("cuexec-helper") + 1; i > 0; i--)
        gate_host(stream_named(NULL));
    assert_eventually(all_threads_are_on(one));
}

static const char *list_of(int cpu)
{
    char *text = memory_new(64);
    snprintf(text, 64, "%d-%d,%d", cpu, cpu, cpu);
    return text;
}

TEST(the_variable_names_the_cpus_and_the_option_overrides_it, OWN_PROCESS | NO_RUNTIME)
{
    cpu_set_t all = several_cpus();
    int first = sched_getcpu(), second = 0;
    while (second == first || !CPU_ISSET(second, &all))
        second++;
    setenv("CUEXEC_CPUS", list_of(first), 1);
    fixture_start(options_on(NULL));
    assert_library_runs_on(only(first));
    fixture_start(options_on(list_of(second)));
    assert_code_runs_on(only(second));
    cpu_set_t callers = cpus_of(0);
    assert_true(CPU_EQUAL(&callers, &all));
}

TEST(the_default_runtime_keeps_its_own_copy_of_the_list, OWN_PROCESS | NO_RUNTIME)
{
    several_cpus();
    int cpu = sched_getcpu();
    char list[32];
    snprintf(list, sizeof list, "%d", cpu);
    cuexec_runtime_options options = options_on(list);
    assert_ok(cuexec_runtime_configure_default(&options));
    strcpy(list, "junk");
    cpu_set_t expected = only(cpu), owners;
    assert_ok(cuexec_future_await(cuexec_future_new(NULL, note_cpus, &owners)));
    assert_true(CPU_EQUAL(&owners, &expected));
}

TEST(a_bad_list_of_cpus_is_refused_with_its_text, OWN_PROCESS | NO_RUNTIME)
{
    const char *const lists[] = {"",    "all", "0,", ",0",    "0-",   "-1",
                                 "3-1", "0 1", "+0", "0-1-2", "1024", "18446744073709551616"};
    for (size_t i = 0; i < COUNT(lists); i++) {
        fixture_note("\"%s\"", lists[i]);
        cuexec_runtime_options options = options_on(lists[i]);
        assert_invalid(cuexec_runtime_new(&options, &fx.runtime), lists[i]);
        assert_invalid(cuexec_runtime_configure_default(&options), "not a list of CPUs");
    }
    cuexec_runtime_options absent = options_on("1023");
    assert_invalid(cuexec_runtime_new(&absent, &fx.runtime), "may use none");
    setenv("CUEXEC_CPUS", "many", 1);
    assert_invalid(start_on(fx.device), "CUEXEC_CPUS is \"many\"");
}

static atomic_int helpers_reads;
static bool reads_are_slow;

char *__real_getenv(const char *name);
char *__wrap_getenv(const char *name);

char *__wrap_getenv(const char *name)
{
    char thread[16] = "";
    prctl(PR_GET_NAME, thread);
    helpers_reads += !strcmp(thread, "cuexec-helper") || !strcmp(thread, "cuexec-standby");
    if (reads_are_slow)
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    return __real_getenv(name);
}

/* ThreadSanitizer calls dlsym() before it can run any of the program's code. */
#ifndef __SANITIZE_THREAD__
static atomic_int lookups;

void *__real_dlsym(void *handle, const char *name);
void *__wrap_dlsym(void *handle, const char *name);

void *__wrap_dlsym(void *handle, const char *name)
{
    lookups++;
    return __real_dlsym(handle, name);
}

/* A plug-in's constructor holds the loader's lock, and may wait for the thread that chooses. */
TEST(choosing_cpus_under_openmp_leaves_the_loader_alone, OWN_PROCESS | NO_RUNTIME)
{
    setenv("OMP_PROC_BIND", "true", 1);
    lookups = 0;
    assert_ok(cuexec_fork_join(do_nothing, NULL, do_nothing, NULL, NULL));
    cuexec_runtime_options absent = options_on("1023");
    assert_invalid(cuexec_runtime_new(&absent, &fx.runtime), "may use none");
    assert_int_equal(lookups, 0);
}
#endif

/* A helper outlives the call that started it, and the program may then call setenv(). */
static void assert_helpers_leave_the_environment_alone(void)
{
    assert_ok(cuexec_fork_join(do_nothing, NULL, do_nothing, NULL, NULL));
    assert_int_equal(helpers_reads, 0);
}

TEST(no_helper_reads_the_environment_without_a_runtime, OWN_PROCESS | NO_RUNTIME)
{
    assert_helpers_leave_the_environment_alone();
}

TEST(nor_in_a_forked_child, OWN_PROCESS | NO_RUNTIME | ONLY_HOST)
{
    if (SANITIZER_LIMITS_CHILDREN)
        skip();
    assert_helpers_leave_the_environment_alone();
    assert_in_child(assert_helpers_leave_the_environment_alone);
}

static cuexec_status pass_on(cuexec_status before, void *arg)
{
    (void)arg;
    return before;
}

TEST(nor_does_the_standby_thread_of_a_first_continuation, OWN_PROCESS | NO_RUNTIME)
{
    cuexec_promise *promise;
    reads_are_slow = true;
    cuexec_future *before = cuexec_promise_new(&promise);
    cuexec_future *after = cuexec_future_then(before, pass_on, NULL);
    cuexec_future_detach(before);
    assert_ok(cuexec_promise_complete(promise, CUEXEC_OK));
    assert_ok(cuexec_promise_destroy(promise));
    assert_ok(cuexec_future_await(after));
    assert_int_equal(helpers_reads, 0);
}

TEST(no_helper_reads_the_environment_after_a_start_has_failed, OWN_PROCESS | NO_RUNTIME)
{
    cuexec_runtime_options absent = options_on("1023");
    assert_invalid(cuexec_runtime_new(&absent, &fx.runtime), "may use none");
    assert_helpers_leave_the_environment_alone();
}

static char mount[PATH_MAX / 2];

static const char *path_of(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", mount, name);
    return path;
}

/* An empty hierarchy with the group /pod/app. */
static void make_tree(void)
{
    const char *folder = getenv("TMPDIR");
    snprintf(mount, sizeof mount, "%s/cuexec-XXXXXX", folder ? folder : P_tmpdir);
    assert_non_null(mkdtemp(mount));
    assert_int_equal(mkdir(path_of("pod"), S_IRWXU), 0);
    assert_int_equal(mkdir(path_of("pod/app"), S_IRWXU), 0);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info;
    (void)kind;
    (void)place;
    return remove(path);
}

static void remove_tree(void)
{
    assert_int_equal(nftw(mount, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

/* Writes a file, and returns the quota of /pod/app. */
static unsigned quota_with(const char *name, const char *text)
{
    FILE *file = fopen(path_of(name), "w");
    assert_non_null(file);
    fprintf(file, "%s\n", text);
    fclose(file);
    return cx_cpus_quota(mount, "/pod/app");
}

TEST(a_quota_is_the_least_of_a_group_and_its_ancestors_in_whole_cpus, NO_RUNTIME)
{
    make_tree();
    assert_int_equal(quota_with("pod/app/cpu.max", "max 100000"), UINT_MAX);
    assert_int_equal(quota_with("pod/app/cpu.max", "850000 100000"), 8);
    assert_int_equal(quota_with("pod/cpu.max", "1600000 100000"), 8);
    assert_int_equal(quota_with("pod/cpu.max", "200000 50000"), 4);
    assert_int_equal(quota_with("cpu.max", "10000 100000"), 1);
    remove_tree();
}

TEST(a_quota_of_the_first_version_of_control_groups_counts_too, NO_RUNTIME)
{
    make_tree();
    assert_int_equal(quota_with("pod/cpu.cfs_period_us", "100000"), UINT_MAX);
    assert_int_equal(quota_with("pod/cpu.cfs_quota_us", "-1"), UINT_MAX);
    assert_int_equal(quota_with("pod/cpu.cfs_quota_us", "300000"), 3);
    remove_tree();
}

TEST(a_container_that_sees_its_own_group_at_the_mount_finds_its_quota, NO_RUNTIME)
{
    make_tree();
    quota_with("cpu.max", "200000 100000");
    assert_int_equal(cx_cpus_quota(mount, "/"), 2);
    assert_int_equal(cx_cpus_quota(mount, "/not/mounted"), 2);
    remove_tree();
}

TEST(a_file_that_makes_no_sense_sets_no_quota, NO_RUNTIME)
{
    make_tree();
    const char *const texts[] = {"", "junk", "100000", "100000 0", "0 100000", "-5 -1"};
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_int_equal(quota_with("pod/cpu.max", texts[i]), UINT_MAX);
    remove_tree();
}
