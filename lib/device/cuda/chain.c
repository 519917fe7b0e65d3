/* A chain is a graph of kernel nodes and child graphs, each of which depends on the one before. */
#include "device/cuda/gpu.h"

#include <stdlib.h>

/* Destroying a graph that the device could launch or update waits for running kernels. So such a
 * one is *retired*, and destroyed when the owner may wait for those anyway. */
struct device_chain {
    struct device_chain *next; /* among the retired */
    cudaGraph_t graph;         /* kept because a patch names its nodes */
    cudaGraphExec_t exec;
    uint64_t digest;          /* of the limits and attributes that it was built with */
    struct update_list *list; /* if its first node is the update kernel */
    bool uploaded;            /* since its last patch */
    int priority;             /* of the stream that it was uploaded on */
    size_t function_count;
    CUfunction functions[CHAIN_MAX]; /* the program's, each once */
    cudaGraphNode_t nodes[CHAIN_MAX + 2];
};

static CUDA_KERNEL_NODE_PARAMS node_params(struct gpu *gpu, const struct device_launch *launch)
{
    const cuexec_launch_options *shape = &launch->shape;
    return (CUDA_KERNEL_NODE_PARAMS){
        .func = function_of(launch),
        .gridDimX = shape->grid.x,
        .gridDimY = shape->grid.y,
        .gridDimZ = shape->grid.z,
        .blockDimX = shape->block.x,
        .blockDimY = shape->block.y,
        .blockDimZ = shape->block.z,
        .sharedMemBytes = (unsigned)shape->shared_bytes,
        .kernelParams = cx_gpu_arg_pointers(gpu, launch),
    };
}

/* A node behind the child graph does what its seal would. */
static cuexec_status add_child(struct gpu *gpu, cudaGraph_t graph, const struct gpu_graph *child,
                               cudaGraphNode_t *node)
{
    cudaGraph_t clone = NULL;
    cudaGraphNode_t seal = NULL;
    cuexec_status status = CUDART(cudaGraphClone, &clone, child->native);
    if (status != CUEXEC_OK)
        return status;
    status = CUDART(cudaGraphNodeFindInClone, &seal, child->seal, clone);
    if (status == CUEXEC_OK)
        status = CUDART(cudaGraphDestroyNode, seal);
    if (status == CUEXEC_OK)
        status = CUDART(cudaGraphAddChildGraphNode, node, graph, NULL, 0, clone);
    RELEASE(gpu, cudaGraphDestroy, clone);
    return status;
}

static cuexec_status add_node(struct gpu *gpu, cudaGraph_t graph,
                              const struct device_launch *launch, cudaGraphNode_t *node)
{
    if (launch->kernel->graph)
        return add_child(gpu, graph, gpu_graph_of(launch->kernel->graph), node);
    CUDA_KERNEL_NODE_PARAMS params = node_params(gpu, launch);
    return DRIVER(gpu, cuGraphAddKernelNode, node, graph, NULL, 0, &params);
}

static CUgraphEdgeData edge_between(const struct gpu *gpu, const struct device_launch *from,
                                    const struct device_launch *to)
{
    CUgraphEdgeData edge = {.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    if (to->shape.flags & LAUNCH_EARLY)
        edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER;
    /* Behind a copy, a direct launch would not start early either. */
    else if (to->shape.flags & CUEXEC_LAUNCH_DEPENDENT && !from->kernel->builtin)
        edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    bool possible = gpu->architecture >= 90 && !from->kernel->graph &&
                    from->kernel != gpu->device.builtins[BUILTIN_UPDATE];
    return edge.from_port && possible ? edge : (CUgraphEdgeData){0};
}

static void retire(struct gpu *gpu, struct device_chain *chain)
{
    chain->next = gpu->retired;
    gpu->retired = chain;
}

static void destroy(struct gpu *gpu, struct device_chain *chain)
{
    if (chain->exec)
        RELEASE(gpu, cudaGraphExecDestroy, chain->exec);
    if (chain->graph)
        RELEASE(gpu, cudaGraphDestroy, chain->graph);
    if (chain->list)
        gpu->device.lists_taken &= ~update_list_bit(&gpu->device, chain->list);
    free(chain);
}

void cx_gpu_retired_free(struct gpu *gpu)
{
    for (struct device_chain *chain; (chain = gpu->retired);) {
        gpu->retired = chain->next;
        destroy(gpu, chain);
    }
}

/* Instantiates a graph of that one launch. */
static cuexec_status instantiate_alone(struct gpu *gpu, const struct device_launch *launch,
                                       unsigned flags, cudaGraphExec_t *exec)
{
    cudaGraph_t graph = NULL;
    cudaGraphNode_t node;
    cuexec_status status = CUDART(cudaGraphCreate, &graph, 0);
    if (status != CUEXEC_OK)
        return status;
    status = add_node(gpu, graph, launch, &node);
    if (status == CUEXEC_OK)
        status = CUDART(cudaGraphInstantiate, exec, graph, flags);
    RELEASE(gpu, cudaGraphDestroy, graph);
    return status;
}

/* Only a full edge waits for the kernels that a kernel has launched: the end of a graph does not.
 * No attribute says whether a kernel launches any, but a graph that the device itself may launch
 * cannot hold one that does. */
static cuexec_status check_childless(struct gpu *gpu, const struct device_launch *launch)
{
    struct device_kernel *kernel = (struct device_kernel *)launch->kernel;
    if (kernel->childless)
        return CUEXEC_OK;
    struct device_chain *trial = calloc(1, sizeof *trial);
    if (!trial)
        return cx_refuse_in("building a chain", CUEXEC_E_NO_MEMORY);
    cuexec_status status =
        instantiate_alone(gpu, launch, cudaGraphInstantiateFlagDeviceLaunch, &trial->exec);
    if (status == CUEXEC_OK) {
        retire(gpu, trial);
        kernel->childless = true;
        return CUEXEC_OK;
    }
    /* The cause may lie in this launch's shape instead. */
    if (status != cudaErrorMemoryAllocation &&
        instantiate_alone(gpu, launch, 0, &trial->exec) == CUEXEC_OK) {
        RELEASE(gpu, cudaGraphExecDestroy, trial->exec);
        kernel->can_chain = false;
        cx_explain("kernel %s may launch kernels", kernel->name);
    }
    free(trial);
    return status;
}

static cuexec_status link_nodes(struct gpu *gpu, struct device_chain *chain,
                                const struct device_launch *const *launches, size_t to)
{
    CUgraphEdgeData edge = edge_between(gpu, launches[to - 1], launches[to]);
    cuexec_status status = edge.type ? check_childless(gpu, launches[to - 1]) : CUEXEC_OK;
    if (status != CUEXEC_OK)
        return status;
    return DRIVER(gpu, cuGraphAddDependencies, chain->graph, &chain->nodes[to - 1],
                  &chain->nodes[to], &edge, 1);
}

static cuexec_status end_chain(struct gpu *gpu, struct device_chain *chain,
                               const struct device_launch *last, cudaGraphNode_t node)
{
    cudaGraphNode_t seal;
    if (!last->kernel->graph)
        return check_childless(gpu, last);
    return CUDART(cudaGraphAddEventRecordNode, &seal, chain->graph, &node, 1, gpu->last_node);
}

static cuexec_status allow_updates(struct gpu *gpu, cudaGraphNode_t node, uint64_t *handle)
{
    const CUlaunchAttributeID id = CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE;
    CUlaunchAttributeValue value = {.deviceUpdatableKernelNode.deviceUpdatable = 1};
    cuexec_status status = DRIVER(gpu, cuGraphKernelNodeSetAttribute, node, id, &value);
    if (status == CUEXEC_OK)
        status = DRIVER(gpu, cuGraphKernelNodeGetAttribute, node, id, &value);
    *handle = (uintptr_t)value.deviceUpdatableKernelNode.devNode;
    return status;
}

static void note_function(struct device_chain *chain, const struct device_launch *launch)
{
    if (launch->kernel->builtin || launch->kernel->graph)
        return;
    size_t i = 0;
    while (i < chain->function_count && chain->functions[i] != function_of(launch))
        i++;
    if (i == chain->function_count)
        chain->functions[chain->function_count++] = function_of(launch);
}

static uint64_t digest_now(struct gpu *gpu, const struct device_chain *chain)
{
    uint64_t digest = cx_gpu_digest_limits(gpu);
    for (size_t i = 0; i < chain->function_count; i++)
        digest = cx_gpu_digest_function(gpu, digest, chain->functions[i]);
    return digest;
}

cuexec_status cx_gpu_chain_new(struct device *device, const struct device_launch *const *launches,
                               size_t count, struct device_chain **out)
{
    struct gpu *gpu = gpu_of(device);
    struct device_chain *chain = calloc(1, sizeof *chain);
    if (!chain)
        return cx_refuse_in("building a chain", CUEXEC_E_NO_MEMORY);
    chain->list = update_list_take(device, launches[0]);
    cuexec_status status = CUDART(cudaGraphCreate, &chain->graph, 0);
    for (size_t i = 0; i < count && status == CUEXEC_OK; i++) {
        note_function(chain, launches[i]);
        status = add_node(gpu, chain->graph, launches[i], &chain->nodes[i]);
        if (status == CUEXEC_OK && i)
            status = link_nodes(gpu, chain, launches, i);
        if (status == CUEXEC_OK && i && chain->list)
            status = allow_updates(gpu, chain->nodes[i], &chain->list->nodes[i - 1]);
    }
    if (status == CUEXEC_OK)
        status = end_chain(gpu, chain, launches[count - 1], chain->nodes[count - 1]);
    chain->digest = digest_now(gpu, chain);
    if (status == CUEXEC_OK)
        status = CUDART(cudaGraphInstantiate, &chain->exec, chain->graph, 0);
    if (status == CUEXEC_OK)
        *out = chain;
    else
        cx_gpu_chain_free(device, chain);
    return status == cudaErrorMemoryAllocation ? CUEXEC_E_NO_MEMORY : status;
}

cuexec_status cx_gpu_chain_patch(struct device *device, struct device_chain *chain, size_t index,
                                 const struct device_launch *launch)
{
    struct gpu *gpu = gpu_of(device);
    CUDA_KERNEL_NODE_PARAMS params = node_params(gpu, launch);
    chain->uploaded = false;
    return DRIVER(gpu, cuGraphExecKernelNodeSetParams, chain->exec, chain->nodes[index], &params);
}

/* A launch must have nothing left to upload, since the update kernel starts to write to the other
 * nodes at once. Nodes take their priority from the stream. */
static cuexec_status upload(struct gpu *gpu, void *stream, struct device_chain *chain)
{
    int priority = 0;
    cuexec_status status = DRIVER(gpu, cuStreamGetPriority, stream, &priority);
    if (status == CUEXEC_OK && !(chain->uploaded && priority == chain->priority))
        status = DRIVER(gpu, cuGraphUpload, chain->exec, stream);
    chain->uploaded = status == CUEXEC_OK;
    chain->priority = priority;
    return status;
}

cuexec_status cx_gpu_chain_launch(struct device *device, void *stream, struct device_chain *chain)
{
    struct gpu *gpu = gpu_of(device);
    if (digest_now(gpu, chain) != chain->digest)
        return cx_refuse(CUEXEC_E_INVALID, "a limit or a kernel's attribute has changed");
    cuexec_status status = chain->list ? upload(gpu, stream, chain) : CUEXEC_OK;
    return status == CUEXEC_OK ? DRIVER(gpu, cuGraphLaunch, chain->exec, stream) : status;
}

void cx_gpu_chain_free(struct device *device, struct device_chain *chain)
{
    (chain->list ? retire : destroy)(gpu_of(device), chain);
}

/* Every stream and every graph takes a slot from a table of the driver's, which grows about 42
 * slots at a time and waits for all running kernels when it does. It never shrinks. Graphs grow it
 * for a fifth of the memory that streams would keep. */
size_t cx_gpu_reserve(struct device *device, size_t count)
{
    struct gpu *gpu = gpu_of(device);
    /* It never runs, so it needs no arguments that make sense. */
    struct copy_args args = {0};
    const struct device_launch blank = {device->builtins[BUILTIN_COPY], CUEXEC_LAUNCH_OPTIONS_INIT,
                                        (unsigned char *)&args};
    /* With no kernel to build them from, the driver must be left to wait when it needs to. */
    if (!blank.kernel)
        return count;
    cudaGraphExec_t *execs = malloc(count * sizeof(cudaGraphExec_t));
    size_t made = 0;
    while (execs && made < count && instantiate_alone(gpu, &blank, 0, &execs[made]) == CUEXEC_OK)
        made++;
    for (size_t i = 0; i < made; i++)
        RELEASE(gpu, cudaGraphExecDestroy, execs[i]);
    free(execs);
    return made;
}
