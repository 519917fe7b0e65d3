/* Asking about a pool, and using its streams by index. */
#include "ops/sync_all.h"
#include "pool/pool.h"

size_t cuexec_pool_count(cuexec_pool *pool)
{
    return cx_pool_resolve(__func__, &pool) == CUEXEC_OK ? pool->options.count : 0;
}

cuexec_runtime *cuexec_pool_runtime(cuexec_pool *pool)
{
    return cx_pool_resolve(__func__, &pool) == CUEXEC_OK ? pool->runtime : NULL;
}

cuexec_status cuexec_pool_device(cuexec_pool *pool, int *out)
{
    cuexec_status status = out ? cx_pool_resolve(__func__, &pool) : cx_refuse_null(__func__, "out");
    if (status == CUEXEC_OK)
        *out = pool->runtime->options.device;
    return status;
}

bool cuexec_pool_is_cuda(cuexec_pool *pool)
{
    return cx_pool_resolve(__func__, &pool) == CUEXEC_OK &&
           pool->runtime->options.device != CUEXEC_DEVICE_HOST;
}

cuexec_stream *cuexec_pool_get(cuexec_pool *pool, size_t index)
{
    if (cx_pool_resolve(__func__, &pool) != CUEXEC_OK)
        return NULL;
    return index < pool->options.count ? &pool->slots[index]->stream : NULL;
}

cuexec_future *cuexec_pool_sync(cuexec_pool *pool, size_t index)
{
    if (cx_pool_resolve(__func__, &pool) != CUEXEC_OK)
        return cx_future_failed();
    cuexec_stream *stream = cuexec_pool_get(pool, index);
    return stream ? cuexec_stream_sync(stream) : cx_future_ok();
}

cuexec_future *cuexec_pool_sync_all(cuexec_pool *pool)
{
    if (cx_pool_resolve(__func__, &pool) != CUEXEC_OK)
        return cx_future_failed();
    return cx_sync_all(__func__, pool->runtime, pool->id, pool->options.priority < 0);
}
