/* Scratch memory: the runtime's pool on native handles. It never waits for frees, so a closure may
 * ask for it. */
#include "memory/claim.h"

struct request {
    cuexec_runtime *runtime;
    struct memory *memory;
    void *native;
    size_t size;
    void *address;
};

static cuexec_status allocate(struct request *request)
{
    cuexec_runtime *runtime = request->runtime;
    struct memory *memory = request->memory;
    void *native;
    cuexec_status status = DEVICE(runtime, stream_wrap, request->native, &native);
    if (status != CUEXEC_OK)
        return status;
    struct allocation *allocation = cx_allocation_new("keeping it", memory, request->size, false);
    status = allocation ? cx_claim_at_once(allocation, native) : CUEXEC_E_NO_MEMORY;
    if (status == CUEXEC_OK) {
        allocation->captured = DEVICE(runtime, stream_check, native, false) == CUEXEC_PENDING;
        request->address = atomic_load(&allocation->address);
        cx_tree_insert(&memory->scratch, &allocation->in_scratch, (uintptr_t)request->address,
                       NULL);
    } else if (allocation) {
        cx_allocation_free(allocation);
    }
    DEVICE(runtime, stream_free, native, true);
    return status;
}

static cuexec_status free_on_device(struct request *request)
{
    void *native;
    cuexec_status status = DEVICE(request->runtime, stream_wrap, request->native, &native);
    if (status != CUEXEC_OK)
        return status;
    status = DEVICE(request->runtime, memory_free, native, request->address);
    DEVICE(request->runtime, stream_free, native, true);
    return status;
}

static cuexec_status release(struct request *request)
{
    struct memory *memory = request->memory;
    struct tree_node *node = cx_tree_find(&memory->scratch, (uintptr_t)request->address);
    if (!node)
        return cx_refuse(CUEXEC_E_INVALID, "%p is not scratch memory of this runtime",
                         request->address);
    struct allocation *allocation = CONTAINER_OF(node, struct allocation, in_scratch);
    cuexec_status status = free_on_device(request);
    /* The device takes no more calls for a capture that has failed, whose memory goes with it. */
    if (status != CUEXEC_OK && !(allocation->captured && status > 0))
        return status;
    size_t size = allocation->size;
    cx_tree_remove(&memory->scratch, node, NULL);
    cx_allocation_free(allocation);
    request->runtime->counters.device_bytes -= size;
    cx_memory_keep_threshold(request->runtime);
    cx_claims_free_ended(memory, size);
    return status;
}

static cuexec_status serve(void *arg)
{
    struct request *request = arg;
    if (cx_runtime_has_failed(request->runtime))
        return cx_error_report(&request->runtime->fault);
    return request->size ? allocate(request) : release(request);
}

static cuexec_status send(const char *call, struct request *request)
{
    if (!request->runtime)
        request->runtime = runtime_of_owner();
    cuexec_status status = cx_runtime_resolve(call, &request->runtime);
    if (status != CUEXEC_OK)
        return status;
    if (!(request->memory = cx_memory_of(call, request->runtime)))
        return CUEXEC_E_NO_MEMORY;
    /* A closure is accepted work, so it is served even while its runtime closes. */
    if (runtime_is_owner(request->runtime))
        return serve(request) == CUEXEC_OK ? CUEXEC_OK : cx_explain("%s", call);
    return cx_runtime_call(call, request->runtime, serve, request);
}

cuexec_status cuexec_scratch_new(cuexec_runtime *runtime, void *native_stream, size_t size,
                                 void **out)
{
    if (!out)
        return cx_refuse_null(__func__, "out");
    struct request request = {runtime, .native = native_stream, .size = size};
    cuexec_status status = size ? send(__func__, &request) : CUEXEC_OK;
    *out = request.address;
    return status;
}

cuexec_status cuexec_scratch_free(cuexec_runtime *runtime, void *native_stream, void *memory)
{
    struct request request = {runtime, .native = native_stream, .address = memory};
    return memory ? send(__func__, &request) : CUEXEC_OK;
}
