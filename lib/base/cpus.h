/* Which CPUs the library's threads run on, and how many they may really use.
 *
 * Each runtime chooses a set for its owner, whose watcher inherits it. Helpers serve all runtimes,
 * so they take the union of the masks that the owners have now: a process that is confined while it
 * runs then stays confined. While there is no owner, they take the set that was chosen last.
 */
#ifndef CX_BASE_CPUS_H
#define CX_BASE_CPUS_H

#include "base/affinity.h"
#include "base/list.h"

#include <sys/types.h>

/* How many the helpers have, capped by the control groups' quotas. It is counted when an owner
 * starts or ends. */
unsigned cx_cpus(void);

/* Reads the list in the option or variable `name`. NULL gives an empty set. */
cuexec_status cx_cpus_read(const char *name, const char *list, cpu_set_t *out);
/* Replaces an empty set with the CPUs that CUEXEC_CPUS names, else with the process's. */
cuexec_status cx_cpus_choose(cpu_set_t *);

struct cpu_owner {
    struct node node;
    pid_t thread;
};

/* These bracket an owner thread's life. The first moves the thread to a set that was chosen. */
cuexec_status cx_cpus_enter(struct cpu_owner *, const cpu_set_t *);
void cx_cpus_leave(struct cpu_owner *);

/* Chooses a set if there is none yet. That reads the environment, which a helper must not do: by
 * then the program may be changing it. */
void cx_cpus_expect_helper(void);
/* Moves the calling thread to the helpers' CPUs, at first and whenever the owners have changed. */
void cx_cpus_follow(void);

/* The whole CPUs, at least 1, that the quotas of `group` and its ancestors allow; else UINT_MAX.
 * `mount` is where the hierarchy is mounted. */
unsigned cx_cpus_quota(const char *mount, const char *group);

#endif
