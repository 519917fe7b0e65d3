/* Host twins: loading them, and launching them singly or in chains. */
#include "device/host/host.h"

#include <stdlib.h>
#include <string.h>

#define MAX_ARGS_SIZE 32764
#define MAX_THREADS 1024

/* It may outlive its kernel. The packed arguments follow, then a parameter for each, then the name.
 */
struct launch_command {
    struct command command;
    cuexec_host_kernel_fn twin;
    size_t args_size, param_count;
    cuexec_launch_options shape;
    max_align_t args[];
};

struct device_chain {
    struct fifo commands;
    struct update_list *list; /* if it starts with the update kernel */
    struct launch_command *links[];
};

cuexec_status cx_host_kernel_load(struct device *device, const cuexec_kernel_options *options,
                                  struct device_kernel **out)
{
    cx_host_builtins_set(device);
    if (!options->twin)
        return cx_refuse(CUEXEC_E_UNSUPPORTED, "it has no host twin for the host device to run");
    size_t total = 0;
    for (size_t i = 0; i < options->param_count; i++) {
        size_t size = options->param_sizes[i];
        if (size == 0 || size > MAX_ARGS_SIZE - total)
            return cx_refuse(CUEXEC_E_INVALID,
                             "param_sizes[%zu] is %zu; each must be above 0, and all at most %d", i,
                             size, MAX_ARGS_SIZE);
        total += size;
    }

    struct device_param *params;
    struct device_kernel *kernel =
        cx_device_kernel_new(sizeof(struct host_kernel), options->name ? options->name : "unnamed",
                             options->param_count, &params);
    if (!kernel)
        return CUEXEC_E_NO_MEMORY;
    kernel->can_chain = true;
    for (size_t i = 0; i < options->param_count; i++) {
        params[i] = (struct device_param){kernel->args_size, options->param_sizes[i]};
        kernel->args_size += round_up(params[i].size, _Alignof(max_align_t));
    }
    CONTAINER_OF(kernel, struct host_kernel, kernel)->twin = options->twin;
    kernel->code = (uintptr_t)options->twin;
    kernel->max_threads = MAX_THREADS;
    *out = kernel;
    return CUEXEC_OK;
}

/* Until the command runs, each holds its argument's offset. */
static uintptr_t *params_of(struct launch_command *launch)
{
    return (void *)((unsigned char *)launch->args + launch->args_size);
}

static cuexec_status run_launch(struct command *command)
{
    struct launch_command *launch = CONTAINER_OF(command, struct launch_command, command);
    uintptr_t *params = params_of(launch);
    for (size_t i = 0; i < launch->param_count; i++)
        memcpy(&params[i], &(void *){(unsigned char *)launch->args + params[i]}, sizeof(void *));
    cuexec_status status = launch->twin(&launch->shape, (void **)params);
    const char *name = (const char *)&params[launch->param_count];
    return status == CUEXEC_OK ? CUEXEC_OK : host_fault("the host twin of", name, status);
}

static void set_launch(struct launch_command *command, const struct device_launch *launch)
{
    command->shape = launch->shape;
    command->shape.attributes = NULL;
    command->shape.attribute_count = 0;
    memcpy(command->args, launch->args, launch->kernel->args_size);
}

static struct launch_command *copy_launch(const struct device_launch *launch)
{
    const struct device_kernel *kernel = launch->kernel;
    size_t name_size = strlen(kernel->name) + 1;
    struct launch_command *command = cx_host_command_new(
        sizeof *command + kernel->args_size + kernel->param_count * sizeof(void *) + name_size,
        run_launch);
    if (!command)
        return NULL;
    command->twin = ((const struct host_kernel *)kernel)->twin;
    command->args_size = kernel->args_size;
    command->param_count = kernel->param_count;
    for (size_t i = 0; i < kernel->param_count; i++)
        params_of(command)[i] = kernel->params[i].offset;
    memcpy(&params_of(command)[kernel->param_count], kernel->name, name_size);
    set_launch(command, launch);
    return command;
}

cuexec_status cx_host_launch(struct device *device, void *stream,
                             const struct device_launch *launch)
{
    (void)device;
    struct launch_command *command = copy_launch(launch);
    if (!command)
        return CUEXEC_E_NO_MEMORY;
    cx_host_submit_one(stream, &command->command);
    return CUEXEC_OK;
}

cuexec_status cx_host_chain_new(struct device *device, const struct device_launch *const *launches,
                                size_t count, struct device_chain **out)
{
    struct device_chain *chain = malloc(sizeof *chain + count * sizeof(struct launch_command *));
    if (!chain)
        return cx_refuse_in("building a chain", CUEXEC_E_NO_MEMORY);
    *chain = (struct device_chain){.list = update_list_take(device, launches[0])};
    for (size_t i = 0; i < count; i++) {
        struct device_graph *graph = launches[i]->kernel->graph;
        chain->links[i] = graph ? NULL : copy_launch(launches[i]);
        if (chain->links[i]) {
            fifo_push(&chain->commands, &chain->links[i]->command.link);
        } else if (!graph || cx_host_append_graph(&chain->commands, graph) != CUEXEC_OK) {
            cx_host_chain_free(device, chain);
            return CUEXEC_E_NO_MEMORY;
        }
    }
    *out = chain;
    return CUEXEC_OK;
}

cuexec_status cx_host_chain_patch(struct device *device, struct device_chain *chain, size_t index,
                                  const struct device_launch *launch)
{
    (void)device;
    set_launch(chain->links[index], launch);
    return CUEXEC_OK;
}

cuexec_status cx_host_chain_launch(struct device *device, void *stream, struct device_chain *chain)
{
    (void)device;
    for (size_t i = 0; chain->list && i < chain->list->count; i++) {
        struct update_place place = chain->list->places[i];
        unsigned char *args = (unsigned char *)chain->links[1 + place.node]->args;
        memcpy(args + place.offset, &chain->list->values[i], place.size);
    }
    return cx_host_submit_copies(stream, &chain->commands);
}

void cx_host_chain_free(struct device *device, struct device_chain *chain)
{
    /* A launch in flight may still read its list, so that stays taken, as it long does on a GPU. */
    (void)device;
    cx_host_free_commands(&chain->commands);
    free(chain);
}
