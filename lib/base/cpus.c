#include "base/cpus.h"

#include "base/error.h"
#include "base/thread.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Not 0, which is what a new helper has seen. */
#define NO_CHANGES 1

static atomic_uint usable;
static _Atomic uint64_t changes = NO_CHANGES; /* to the two below */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list owners;
static cpu_set_t last_chosen;

static void reset_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    owners = (struct list){0};
    CPU_ZERO(&last_chosen);
    atomic_store(&changes, NO_CHANGES);
}

AT_LOAD static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}

/* Reads up to two numbers from the start of a file. A missing one is 0. */
static void read_numbers(const char *folder, const char *name, long numbers[2])
{
    char text[PATH_MAX + 32];
    numbers[0] = numbers[1] = 0;
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    if (!file)
        return;
    if (fgets(text, sizeof text, file)) {
        char *rest;
        numbers[0] = strtol(text, &rest, 10);
        numbers[1] = strtol(rest, NULL, 10);
    }
    fclose(file);
}

static unsigned quota_of(const char *folder)
{
    long quota[2];
    read_numbers(folder, "cpu.max", quota);
    if (quota[0] <= 0) {
        long period[2];
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? (unsigned)GREATER(quota[0] / quota[1], 1) : UINT_MAX;
}

unsigned cx_cpus_quota(const char *mount, const char *group)
{
    char folder[PATH_MAX];
    unsigned least = UINT_MAX;
    snprintf(folder, sizeof folder, "%s%s", mount, group);
    for (;;) {
        unsigned quota = quota_of(folder);
        least = LESSER(least, quota);
        char *slash = strrchr(folder + strlen(mount), '/');
        if (!slash)
            return least;
        *slash = '\0';
    }
}

static unsigned process_quota(void)
{
    unsigned least = UINT_MAX;
    char line[PATH_MAX];
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return least;
    while (fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strchr(line, '/');
        bool unified = strncmp(line, "0::", 3) == 0;
        if (group && (unified || strstr(line, ":cpu,") || strstr(line, ":cpu:"))) {
            unsigned quota =
                cx_cpus_quota(unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu", group);
            least = LESSER(least, quota);
        }
    }
    fclose(groups);
    return least;
}

cuexec_status cx_cpus_read(const char *name, const char *list, cpu_set_t *out)
{
    CPU_ZERO(out);
    if (!list || cx_affinity_parse(list, out))
        return CUEXEC_OK;
    return cx_refuse(CUEXEC_E_INVALID,
                     "%s is \"%s\", not a list of CPUs below %d such as \"0-3,8\"", name, list,
                     MAX_CPUS);
}

/* Returns the variable's text if that is bad, and gives the process's CPUs then too. */
static const char *find_default(cpu_set_t *out)
{
    const char *list = getenv("CUEXEC_CPUS");
    if (list && cx_affinity_parse(list, out))
        return NULL;
    cx_affinity_of_process(out);
    return list && *list ? list : NULL;
}

static void remember(const cpu_set_t *cpus)
{
    pthread_mutex_lock(&lock);
    last_chosen = *cpus;
    atomic_fetch_add(&changes, 1);
    pthread_mutex_unlock(&lock);
}

cuexec_status cx_cpus_choose(cpu_set_t *cpus)
{
    const char *bad = CPU_COUNT(cpus) ? NULL : find_default(cpus);
    if (bad)
        return cx_cpus_read("CUEXEC_CPUS", bad, cpus);
    remember(cpus);
    return CUEXEC_OK;
}

static void find_helpers_cpus(cpu_set_t *out)
{
    CPU_ZERO(out);
    pthread_mutex_lock(&lock);
    for (struct node *node = owners.first; node; node = node->next) {
        pid_t thread = CONTAINER_OF(node, struct cpu_owner, node)->thread;
        cpu_set_t mask = {0};
        if (sched_getaffinity(thread, sizeof mask, &mask) == 0)
            CPU_OR(out, out, &mask);
    }
    if (!owners.first)
        *out = last_chosen;
    pthread_mutex_unlock(&lock);
    if (CPU_COUNT(out))
        return;
    (void)find_default(out);
    if (CPU_COUNT(out))
        remember(out);
}

/* Of threads that race here, the last to store has seen every change. */
static void count(void)
{
    int cancel_state = thread_defer_cancel();
    unsigned quota = process_quota();
    thread_restore_cancel(cancel_state);
    for (uint64_t seen = 0; seen != atomic_load(&changes);) {
        seen = atomic_load(&changes);
        cpu_set_t cpus;
        find_helpers_cpus(&cpus);
        unsigned allowed = CPU_COUNT(&cpus) ? (unsigned)CPU_COUNT(&cpus) : MAX_CPUS;
        atomic_store(&usable, LESSER(allowed, quota));
    }
}

unsigned cx_cpus(void)
{
    if (!atomic_load_explicit(&usable, memory_order_relaxed))
        count();
    return atomic_load_explicit(&usable, memory_order_relaxed);
}

static void change_owners(void (*change)(struct list *, struct node *), struct cpu_owner *owner)
{
    pthread_mutex_lock(&lock);
    change(&owners, &owner->node);
    atomic_fetch_add(&changes, 1);
    pthread_mutex_unlock(&lock);
    count();
}

cuexec_status cx_cpus_enter(struct cpu_owner *owner, const cpu_set_t *cpus)
{
    /* A sandbox may forbid the call, and the thread then stays where it is. */
    if (CPU_COUNT(cpus) && sched_setaffinity(0, sizeof *cpus, cpus) != 0 && errno == EINVAL) {
        cpu_set_t others;
        (void)find_default(&others);
        remember(&others);
        return cx_refuse(CUEXEC_E_INVALID,
                         "the process may use none of the CPUs in `cpus` or CUEXEC_CPUS");
    }
    owner->thread = cx_thread_id();
    change_owners(list_append, owner);
    return CUEXEC_OK;
}

void cx_cpus_leave(struct cpu_owner *owner)
{
    change_owners(list_remove, owner);
}

void cx_cpus_expect_helper(void)
{
    cpu_set_t cpus;
    if (atomic_load(&changes) == NO_CHANGES)
        find_helpers_cpus(&cpus);
}

void cx_cpus_follow(void)
{
    static _Thread_local uint64_t seen;
    uint64_t now = atomic_load(&changes);
    if (seen == now)
        return;
    seen = now;
    cpu_set_t cpus;
    find_helpers_cpus(&cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}
