#include "fence/group.h"

#include "base/block.h"
#include "base/clock.h"

/* Far more than a group of short requests takes. The watcher must have seen it run for this long,
 * since the watcher itself may be kept from its CPU for longer. */
#define SLOW_GROUP (2 * MILLISECOND)

struct fence_group {
    struct fence_callback callback;
    const struct watcher *watcher;
    void *event;
    uint64_t since;
    size_t count;
    /* A word outlives its timeline, and never goes back. */
    struct {
        _Atomic uint64_t *word;
        uint64_t value;
    } members[GROUP_MAX];
};

struct fence_group *cx_group_new(struct timeline *leader)
{
    void *event = cx_word_event(leader->runtime, leader->word, EVENT_LED);
    struct fence_group *group = event ? cx_block_new(sizeof *group) : NULL;
    if (group)
        group->event = event;
    return group;
}

void cx_group_discard(struct fence_group *group)
{
    cx_block_free(group, sizeof *group);
}

static bool group_reached(struct fence_callback *callback, const struct error *fault)
{
    struct fence_group *group = CONTAINER_OF(callback, struct fence_group, callback);
    bool slow = group->watcher->looked_at > group->since + SLOW_GROUP;
    for (size_t i = 0; i < group->count && !fault; i++) {
        if (slow)
            cx_word_mark_slow(group->members[i].word);
        word_raise(group->members[i].word, group->members[i].value);
    }
    cx_group_discard(group);
    return true;
}

void cx_group_fence(struct fence_group *group, struct timeline *const *timelines, size_t count)
{
    struct timeline *leader = timelines[0];
    /* The leader records this event again only when it is idle, so never before this is over. */
    if (DEVICE(leader->runtime, event_record, leader->native, group->event) != CUEXEC_OK ||
        cx_timeline_fence_by_write(leader) != CUEXEC_OK)
        cx_timeline_give_up(leader);
    for (size_t i = 0; i < count; i++) {
        if (i)
            cx_timeline_follow(timelines[i],
                               (struct lead){leader->word.host, leader->fenced, group->event});
        group->members[i].word = timelines[i]->word.host;
        group->members[i].value = timelines[i]->fenced;
    }
    group->count = count;
    group->watcher = &leader->all->watcher;
    group->since = clock_now();
    cx_timeline_watch(leader, &group->callback, group_reached, true);
}
