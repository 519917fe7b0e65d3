/* Linux has a mask for each thread, and none for a process. So a process counts as confined when
 * all of the program's threads have the same mask. When they differ, single threads have been
 * bound, and the process still has the CPUs that it had when the library was loaded.
 *
 * OpenMP binds its first thread before it has made the others, which looks like confinement. It
 * does so only if a variable asks for it.
 */
#include "base/affinity.h"

#include "base/thread.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static cpu_set_t at_load;

static bool read_cpu(const char **text, size_t *cpu)
{
    if (**text < '0' || **text > '9')
        return false;
    char *rest;
    *cpu = strtoul(*text, &rest, 10);
    *text = rest;
    return *cpu < MAX_CPUS;
}

bool cx_affinity_parse(const char *list, cpu_set_t *out)
{
    CPU_ZERO(out);
    do {
        size_t first;
        if (!read_cpu(&list, &first))
            return false;
        size_t last = first;
        if (*list == '-') {
            list++;
            if (!read_cpu(&list, &last) || last < first)
                return false;
        }
        for (size_t cpu = first; cpu <= last; cpu++)
            CPU_SET(cpu, out);
    } while (*list++ == ',');
    return list[-1] == '\0';
}

static bool is_library_thread(pid_t thread)
{
    static const char prefix[] = "cuexec-";
    char text[64];
    snprintf(text, sizeof text, "/proc/self/task/%d/comm", (int)thread);
    FILE *file = fopen(text, "re");
    if (!file)
        return false;
    bool is_ours = fgets(text, sizeof prefix, file) && strcmp(text, prefix) == 0;
    fclose(file);
    return is_ours;
}

/* Adds the CPUs of each of the program's threads to those of its main one. Returns whether any
 * differs from that. */
static bool add_other_threads(cpu_set_t *cpus)
{
    const cpu_set_t of_main = *cpus;
    bool differ = false;
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return false;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        cpu_set_t mask = {0};
        if (thread > 0 && sched_getaffinity(thread, sizeof mask, &mask) == 0 &&
            !CPU_EQUAL(&mask, &of_main) && !is_library_thread(thread)) {
            CPU_OR(cpus, cpus, &mask);
            differ = true;
        }
    }
    closedir(threads);
    return differ;
}

static bool openmp_binds_threads(void)
{
    const char *bind = getenv("OMP_PROC_BIND");
    if (bind && *bind)
        return strcasecmp(bind, "false") != 0;
    return getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY") || getenv("KMP_AFFINITY");
}

/* GCC's OpenMP binds the main thread as it is loaded, which may be before this library is. Its
 * places are the CPUs that it found. LLVM's and Intel's bind later, and asking would start them. */
static void add_openmp_places(cpu_set_t *cpus)
{
    int (*places)(void) = __extension__(int (*)(void)) dlsym(RTLD_DEFAULT, "omp_get_num_places");
    int (*size_of)(int) =
        __extension__(int (*)(int)) dlsym(RTLD_DEFAULT, "omp_get_place_num_procs");
    void (*cpus_of)(int, int *) =
        __extension__(void (*)(int, int *)) dlsym(RTLD_DEFAULT, "omp_get_place_proc_ids");
    bool is_gccs = places && size_of && cpus_of && !dlsym(RTLD_DEFAULT, "__kmpc_fork_call");
    (void)dlerror();
    for (int place = 0; is_gccs && place < places(); place++) {
        int members[MAX_CPUS];
        int size = size_of(place);
        if (size > MAX_CPUS)
            continue;
        cpus_of(place, members);
        for (int i = 0; i < size; i++)
            CPU_SET((size_t)members[i], cpus);
    }
}

/* Later, dlsym() could wait for a plug-in's constructor that waits for the caller. */
AT_LOAD static void remember_cpus(void)
{
    sched_getaffinity(0, sizeof at_load, &at_load);
    if (openmp_binds_threads())
        add_openmp_places(&at_load);
}

void cx_affinity_of_process(cpu_set_t *out)
{
    CPU_ZERO(out);
    if (sched_getaffinity(getpid(), sizeof *out, out) != 0)
        return;
    int cancel_state = thread_defer_cancel();
    if (add_other_threads(out) || openmp_binds_threads())
        CPU_OR(out, out, &at_load);
    thread_restore_cancel(cancel_state);
}
