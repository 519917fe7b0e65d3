/* The copies of cudart that the program has attached. */
#ifndef CX_RUNTIME_CUDART_H
#define CX_RUNTIME_CUDART_H

#include "base/list.h"

#include <cuexec/runtime.h>

/* A thread that calls them, from joining until leaving. */
struct cudart_caller {
    struct node node;
    const cuexec_cudart *_Atomic calling;
};

void cx_cudart_join(struct cudart_caller *);
void cx_cudart_leave(struct cudart_caller *);
/* Clears the calling thread's last error in each, and returns one that was set. */
cuexec_status cx_cudart_clear_errors(struct cudart_caller *);

#endif
