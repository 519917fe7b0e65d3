#include "memory/patience.h"

#include "memory/buffer.h"

static bool is_pooled(const cuexec_stream *stream)
{
    return stream && stream->group && !stream_collects(stream);
}

struct patience cx_patience_here(const cuexec_stream *stream)
{
    bool in_task = cx_role.task || is_pooled(cx_role.stream) || is_pooled(stream);
    return (struct patience){0, cx_role.stream, in_task, stream, NULL};
}

static bool may_wait_for_caller(const struct pending_free *pending, const struct patience *patience)
{
    for (const struct use *use = pending->uses; use; use = use->next)
        if (use->stream == patience->held ||
            (patience->in_task && use->behind_tasks && use->stream != patience->stream))
            return true;
    return false;
}

static bool is_awaited(const struct pending_free *pending, const struct patience *patience)
{
    if (pending->number > patience->frees_before)
        return patience->stream && !pending->unissued;
    for (const struct patience *other = patience->next; other; other = other->next)
        if (pending->unissued && may_wait_for_caller(pending, other))
            return false;
    return !may_wait_for_caller(pending, patience);
}

bool cx_frees_pending(struct memory *memory, const struct patience *patience, size_t *bytes)
{
    bool any = false;
    *bytes = 0;
    for (struct node *node = memory->frees.first; node; node = node->next) {
        const struct pending_free *pending = CONTAINER_OF(node, struct pending_free, node);
        if (patience && !is_awaited(pending, patience))
            continue;
        any = true;
        *bytes += pending->allocation->counted ? pending->allocation->size : 0;
    }
    return any;
}
