/* Telling the owner whose handle has become shared. That does not go through its queue, since a
 * closure that is in there already may be the first to use the handle. */
#include "sched/scheduler.h"

/* Of threads that race here, none returns before the stream is listed. */
void cx_sharing_begin(cuexec_stream *stream)
{
    struct newly_shared *all = &stream->scheduler->newly_shared;
    struct sharing *sharing = &stream->sharing;
    if (atomic_load(&sharing->state) != SHARING_NOT_YET)
        return;
    cx_timeline_share(&stream->timeline);
    pthread_mutex_lock(&all->lock);
    if (atomic_load(&sharing->state) == SHARING_NOT_YET) {
        list_append(&all->streams, &sharing->node);
        atomic_store(&all->any, true);
        atomic_store(&sharing->state, SHARING_LISTED);
    }
    pthread_mutex_unlock(&all->lock);
}

cuexec_stream *cx_sharing_take(struct scheduler *scheduler)
{
    struct newly_shared *all = &scheduler->newly_shared;
    if (!atomic_load(&all->any))
        return NULL;
    pthread_mutex_lock(&all->lock);
    struct node *node = list_pop(&all->streams);
    cuexec_stream *stream = node ? CONTAINER_OF(node, cuexec_stream, sharing.node) : NULL;
    if (stream)
        atomic_store(&stream->sharing.state, SHARING_SETTLED);
    else
        atomic_store(&all->any, false);
    pthread_mutex_unlock(&all->lock);
    return stream;
}

void cx_sharing_end(cuexec_stream *stream)
{
    struct newly_shared *all = &stream->scheduler->newly_shared;
    pthread_mutex_lock(&all->lock);
    if (atomic_exchange(&stream->sharing.state, SHARING_SETTLED) == SHARING_LISTED)
        list_remove(&all->streams, &stream->sharing.node);
    pthread_mutex_unlock(&all->lock);
}
