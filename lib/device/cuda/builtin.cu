/* The fence and copy kernels of device/builtin.h. The build embeds their code in the library. */
#include "../builtin.h"

/* Before sm_90 no kernel starts early. */
static __device__ void wait_for_kernel_before()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

extern "C" __global__ void cuexec_fence(fence_args args)
{
    wait_for_kernel_before();
    __threadfence_system();
    *reinterpret_cast<volatile uint64_t *>(args.address) = args.value;
}

template <class Unit> static __device__ void move(const copy_args &args, Unit filler)
{
    uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
    uint32_t row = index / args.width;
    uint32_t column = index % args.width;
    if (row >= args.height)
        return;
    const Unit *src = reinterpret_cast<const Unit *>(args.src + row * args.src_pitch);
    reinterpret_cast<Unit *>(args.dst + row * args.dst_pitch)[column] =
        args.src ? src[column] : filler;
}

extern "C" __global__ void cuexec_copy(copy_args args)
{
    if (args.waits)
        wait_for_kernel_before();
    uint32_t word = args.value * 0x01010101U;
    if (args.unit == 16)
        move(args, make_uint4(word, word, word, word));
    else if (args.unit == 4)
        move(args, word);
    else
        move(args, static_cast<uint8_t>(word));
}
