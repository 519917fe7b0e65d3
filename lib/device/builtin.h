/* The library's own kernels. Each takes one of these structs. It compiles as C and as CUDA. */
#ifndef CX_DEVICE_BUILTIN_H
#define CX_DEVICE_BUILTIN_H

#include <stdint.h>

enum builtin {
    BUILTIN_FENCE,
    BUILTIN_COPY,
    BUILTIN_UPDATE,
    BUILTIN_COUNT
};

/* One thread waits for the kernel before it to end, and writes the value. */
struct fence_args {
    uint64_t address, value;
};

/* Copies rows, or with no `src` fills them with `value`. Each thread moves one unit. */
struct copy_args {
    uint64_t dst, src;
    uint64_t dst_pitch, src_pitch; /* in bytes */
    uint32_t width, height;        /* in units and rows */
    uint32_t unit;                 /* 1, 4 or 16 bytes, to which all of the above are aligned */
    uint16_t value;                /* a byte */
    uint16_t waits; /* it may start early, and first waits for the kernel before it */
};

#define COPY_THREADS 256

#define UPDATE_NODES 65
#define UPDATE_PLACES 256
/* Small blocks fit in wherever the kernels behind them do. */
#define UPDATE_THREADS 32

struct update_place {
    uint16_t offset; /* within the node's arguments */
    uint8_t size;    /* up to 8 bytes */
    uint8_t node;    /* 0 is the first behind the update kernel */
};

/* In host memory. It must not change while a launch of its chain is in flight. */
struct update_list {
    uint64_t nodes[UPDATE_NODES]; /* the device's handles for those */
    uint64_t values[UPDATE_PLACES];
    struct update_place places[UPDATE_PLACES]; /* all zeros from `count` on */
    uint64_t count;
};

/* As the first node of a chain, each thread writes one value into the arguments of a later one. */
struct update_args {
    struct update_list *list;
};

#endif
