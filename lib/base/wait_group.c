#include "base/wait_group.h"

#include "base/clock.h"
#include "base/park.h"

/* The rest of the word is the count. */
#define AWAITED (UINT64_C(1) << 63)

void cx_wait_group_add(struct wait_group *group)
{
    atomic_fetch_add(&group->state, 1);
}

void cx_wait_group_done(struct wait_group *group)
{
    uint64_t before = atomic_fetch_sub(&group->state, 1);
    ASSERT(before & ~AWAITED);
    if (before == AWAITED + 1)
        cx_unpark(&group->state);
}

bool cx_wait_group_is_empty(struct wait_group *group)
{
    return !(atomic_load(&group->state) & ~AWAITED);
}

bool cx_wait_group_wait(struct wait_group *group, uint64_t exit_timeout)
{
    uint64_t limit = 0; /* until the process exits */
    for (uint64_t seen; (seen = atomic_fetch_or(&group->state, AWAITED) | AWAITED) != AWAITED;) {
        if (!limit && !cx_park_until_exit(&group->state, seen, NEVER))
            limit = clock_after(exit_timeout);
        if (limit && !cx_park(&group->state, seen, limit))
            return false;
    }
    return true;
}
