/* What the files of the CUDA device share. */
#ifndef CX_DEVICE_CUDA_GPU_H
#define CX_DEVICE_CUDA_GPU_H

#include "base/error.h"
#include "device/cuda/toolkit.h"
#include "device/device.h"

/* The driver's functions that cudart lacks or makes slower, each with the version that fixes its
 * signature. They are looked up at run time, so the library loads where there is no driver. */
#define DRIVER_FUNCTIONS(X)                  \
    X(cuCtxGetCurrent, 4000)                 \
    X(cuCtxGetId, 12000)                     \
    X(cuCtxGetLimit, 3010)                   \
    X(cuCtxSetCurrent, 4000)                 \
    X(cuDeviceGetAttribute, 2000)            \
    X(cuEventQuery, 2000)                    \
    X(cuEventRecord, 2000)                   \
    X(cuFuncGetAttribute, 2020)              \
    X(cuFuncGetName, 12030)                  \
    X(cuFuncGetParamInfo, 12040)             \
    X(cuFuncLoad, 12040)                     \
    X(cuFuncSetAttribute, 9000)              \
    X(cuGraphAddDependencies, 12030)         \
    X(cuGraphAddKernelNode, 12000)           \
    X(cuGraphExecKernelNodeSetParams, 12000) \
    X(cuGraphGetEdges, 12030)                \
    X(cuGraphKernelNodeGetAttribute, 11000)  \
    X(cuGraphKernelNodeGetParams, 12000)     \
    X(cuGraphKernelNodeSetAttribute, 11000)  \
    X(cuGraphLaunch, 10000)                  \
    X(cuGraphMemcpyNodeGetParams, 10000)     \
    X(cuGraphMemcpyNodeSetParams, 10000)     \
    X(cuGraphUpload, 11010)                  \
    X(cuKernelGetFunction, 12000)            \
    X(cuKernelSetAttribute, 12000)           \
    X(cuLaunchKernelEx, 11060)               \
    X(cuMemcpyAsync, 4000)                   \
    X(cuModuleGetFunction, 2000)             \
    X(cuModuleGetLoadingMode, 11070)         \
    X(cuModuleLoadData, 2000)                \
    X(cuModuleUnload, 2000)                  \
    X(cuPointerGetAttributes, 7000)          \
    X(cuStreamGetAttribute, 11000)           \
    X(cuStreamGetCaptureInfo, 12030)         \
    X(cuStreamGetCtx, 9020)                  \
    X(cuStreamGetPriority, 5050)             \
    X(cuStreamWriteValue64, 11070)

/* A kernel's parameters take at most 32764 bytes. */
#define MAX_PARAMS 32764

/* Extends a digest by one number. */
static inline uint64_t digest_add(uint64_t digest, uint64_t number)
{
    return (digest ^ digest >> 29 ^ number) * UINT64_C(0x9e3779b97f4a7c15) + 1;
}

/* The capture that is open. */
struct capture {
    CUgraphNode *nodes; /* scratch, which stays */
    size_t capacity;
    size_t checked; /* nodes, of which this was the last: */
    CUgraphNode last_checked;
    bool fills_pageable; /* one of them writes pageable memory */
    bool doomed, strict;
};

/* The first `pending` of them stand behind frees. */
struct free_events {
    cudaEvent_t *events;
    size_t pending, count;
};

struct gpu {
    struct device device;
    CUcontext context;
    unsigned long long context_id;
    bool gone;                    /* reset or abandoned: its handles must not reach the driver */
    bool writes_words;            /* it can write fences itself */
    struct device_chain *retired; /* see chain.c */
    bool has_pools, has_host_pool;
    int driver_version;    /* such as 12040 */
    unsigned architecture; /* such as 90 */
    CUmodule builtin_module, update_module;
    uintptr_t stack_start, stack_end; /* of the owner thread */
    CUlaunchMemSyncDomainMap usual_domains;
    struct capture capture;
    struct free_events frees;
    cudaMemPool_t device_pool, host_pool; /* made on first use */
    cudaStream_t idle;                    /* never has work, so a query can only report a fault */
    cudaEvent_t last_node;                /* each captured graph records it; nothing waits for it */
    void **arg_pointers;                  /* scratch, with room for MAX_PARAMS */
#define X(name, version) PFN_##name##_v##version name;
    DRIVER_FUNCTIONS(X)
#undef X
};

struct gpu_kernel {
    struct device_kernel kernel;
    CUfunction function;
};

struct gpu_graph {
    struct device_graph graph;
    cudaGraph_t native;
    cudaGraphNode_t seal; /* its last node, which records `last_node` */
    uint64_t digest;      /* of all that updating an instance would not change */
};

static inline struct gpu *gpu_of(struct device *device)
{
    return CONTAINER_OF(device, struct gpu, device);
}

static inline struct gpu_graph *gpu_graph_of(struct device_graph *graph)
{
    return CONTAINER_OF(graph, struct gpu_graph, graph);
}

static inline CUfunction function_of(const struct device_launch *launch)
{
    return ((const struct gpu_kernel *)launch->kernel)->function;
}

/* Makes a failure the thread's last error, and clears cudart's. The driver's codes and cudart's
 * have the same numbers. */
cuexec_status cx_gpu_failed(int code, const char *call);

static inline cuexec_status gpu_check(int code, const char *call)
{
    return code ? cx_gpu_failed(code, call) : CUEXEC_OK;
}

#define CUDART(function, ...) gpu_check((int)function(__VA_ARGS__), #function)
#define DRIVER(gpu, function, ...) gpu_check((int)(gpu)->function(__VA_ARGS__), #function)

/* For a release, whose failure leaves nothing to do. */
#define RELEASE(gpu, function, ...)                                       \
    do {                                                                  \
        if (cx_gpu_is_there(gpu) && function(__VA_ARGS__) != cudaSuccess) \
            (void)cudaGetLastError();                                     \
    } while (0)

bool cx_gpu_is_there(struct gpu *);
/* CUDA's name for a code, with a hint where one helps, or NULL. */
const char *cx_gpu_name_code(cuexec_status);

/* An instance keeps the context's limits and its kernels' attributes as they were when it was
 * built, while a launch takes them as they are. These digests show that they have changed. */
uint64_t cx_gpu_digest_limits(struct gpu *);
uint64_t cx_gpu_digest_function(struct gpu *, uint64_t digest, CUfunction);
/* An attribute that cannot be read counts as 0. */
unsigned cx_gpu_function_attribute(struct gpu *, CUfunction, CUfunction_attribute);
/* The driver's memory type, which is 0 for pageable memory. */
unsigned cx_gpu_memory_type(struct gpu *, CUdeviceptr);

/* Points into a launch's packed arguments. The result is valid until the next call. */
void **cx_gpu_arg_pointers(struct gpu *, const struct device_launch *);

/* Returns a kernel for free(), or NULL with the last error set. `name` may be NULL. */
struct device_kernel *cx_gpu_kernel_describe(struct gpu *, CUfunction, const char *name);
/* Loads the library's own kernels, once. May wait for running kernels. */
void cx_gpu_builtins_load(struct gpu *);
void cx_gpu_builtins_close(struct gpu *);
/* Frees what building chains has left. May wait for running kernels. */
void cx_gpu_retired_free(struct gpu *);
/* Extends a digest by what a node does, arguments included. */
cuexec_status cx_gpu_digest_contents(struct gpu *, CUgraphNode, uint64_t *digest);
void cx_gpu_memory_close(struct gpu *);

/* The entries of the table that are not in device.c. */
cuexec_status cx_gpu_map(struct device *, void *pages, size_t size, uint64_t *address);
void cx_gpu_unmap(struct device *, void *pages);
cuexec_status cx_gpu_stream_new(struct device *, int priority, void **stream);
cuexec_status cx_gpu_stream_wrap(struct device *, void *foreign, void **stream);
void cx_gpu_stream_free(struct device *, void *stream, bool wrapped);
cuexec_status cx_gpu_stream_check(struct device *, void *stream, bool end);
cuexec_status cx_gpu_fence(struct device *, void *stream, struct fence_word, uint64_t value,
                           void *event);
bool cx_gpu_stream_can_chain(struct device *, void *stream);
bool cx_gpu_stream_query(struct device *, void *stream);
bool cx_gpu_stream_sync(struct device *, void *stream);
cuexec_status cx_gpu_event_query(struct device *, void *event, bool sync);
cuexec_status cx_gpu_event_new(struct device *, bool timed, void **event);
cuexec_status cx_gpu_event_record(struct device *, void *stream, void *event);
cuexec_status cx_gpu_event_wait(struct device *, void *stream, void *event);
cuexec_status cx_gpu_event_elapsed(struct device *, void *start, void *end, int64_t *ns);
void cx_gpu_event_free(struct device *, void *event);
cuexec_status cx_gpu_kernel_load(struct device *, const cuexec_kernel_options *,
                                 struct device_kernel **);
cuexec_status cx_gpu_update_load(struct device *);
cuexec_status cx_gpu_launch(struct device *, void *stream, const struct device_launch *);
size_t cx_gpu_reserve(struct device *, size_t count);
cuexec_status cx_gpu_chain_new(struct device *, const struct device_launch *const *, size_t count,
                               struct device_chain **);
cuexec_status cx_gpu_chain_patch(struct device *, struct device_chain *, size_t index,
                                 const struct device_launch *);
cuexec_status cx_gpu_chain_launch(struct device *, void *stream, struct device_chain *);
void cx_gpu_chain_free(struct device *, struct device_chain *);
cuexec_status cx_gpu_memory_alloc(struct device *, void *stream, size_t size, void **memory);
cuexec_status cx_gpu_memory_free(struct device *, void *stream, void *memory);
cuexec_status cx_gpu_memory_trim(struct device *, size_t keep);
cuexec_status cx_gpu_memory_query(struct device *, struct device_memory *);
cuexec_status cx_gpu_pinned_alloc(struct device *, size_t size, void **memory);
void cx_gpu_pinned_free(struct device *, void *memory);
void cx_gpu_memory_discard(struct device *, void *memory, bool pinned);
cuexec_status cx_gpu_locate(struct device *, const void *memory, size_t size, struct location *);
cuexec_status cx_gpu_copy(struct device *, void *stream, const struct device_copy *);
cuexec_status cx_gpu_fill(struct device *, void *stream, const struct device_copy *, int value);
cuexec_status cx_gpu_capture_begin(struct device *, void *stream);
cuexec_status cx_gpu_capture_check(struct device *, void *stream, bool strict);
cuexec_status cx_gpu_capture_end(struct device *, void *stream, struct device_graph **out);
void cx_gpu_graph_free(struct device *, struct device_graph *graph);
cuexec_status cx_gpu_instance_set(struct device *, struct device_graph *graph, void **instance,
                                  bool *built);
cuexec_status cx_gpu_instance_launch(struct device *, void *stream, struct device_graph *graph,
                                     void *launched);
void cx_gpu_instance_free(struct device *, void *freed);

#endif
