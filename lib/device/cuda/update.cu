/* The update kernel of device/builtin.h. It calls code of the driver's, which makes it slower to
 * load than the others, so it has a module of its own. */
#include "../builtin.h"

/* A node that kept its old arguments would give a wrong result, so a refusal is a fault. */
extern "C" __global__ void cuexec_update(update_args args)
{
    uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
    const update_list *list = args.list;
    uint64_t value = list->values[index];
    update_place place = list->places[index];
    auto node = reinterpret_cast<cudaGraphDeviceNode_t>(list->nodes[place.node]);
    if (index < list->count &&
        cudaGraphKernelNodeSetParam(node, place.offset, &value, place.size) != cudaSuccess)
        __trap();
}
