/*
 * The little that we use of PJRT, the C interface between jaxlib and XLA's CUDA plugin. It is a
 * table of functions that only grows within a major version. Each takes one struct that begins with
 * its own size, and returns an error or NULL. Any thread.
 */
#ifndef GMD_INJECTOR_ALLOCATORS_JAX_PJRT_H
#define GMD_INJECTOR_ALLOCATORS_JAX_PJRT_H

#include <stdbool.h>
#include <stddef.h>

#include "injector/stacks/image.h"

/* Places in the table, in words from its start. */
enum gmd_pjrt_call {
    GMD_PJRT_ERROR_DESTROY = 5,
    GMD_PJRT_ERROR_MESSAGE = 6,
    GMD_PJRT_EVENT_IS_READY = 11,
    GMD_PJRT_EVENT_ERROR = 12,
    GMD_PJRT_CLIENT_DESTROY = 16,
    GMD_PJRT_CLIENT_ADDRESSABLE_DEVICES = 21,
    GMD_PJRT_CLIENT_BUFFER_FROM_HOST = 27,
    GMD_PJRT_DEVICE_HARDWARE_ID = 36,
    GMD_PJRT_DEVICE_DEFAULT_MEMORY = 38,
    GMD_PJRT_DEVICE_MEMORY_STATS = 39,
    GMD_PJRT_EXECUTABLE_DESTROY = 45,
    GMD_PJRT_EXECUTABLE_N_OUTPUTS = 49,
    GMD_PJRT_LOADED_DESTROY = 55,
    GMD_PJRT_LOADED_GET_EXECUTABLE = 56,
    GMD_PJRT_LOADED_ADDRESSABLE_DEVICES = 57,
    GMD_PJRT_LOADED_EXECUTE = 60,
    GMD_PJRT_BUFFER_DESTROY = 63,
    GMD_PJRT_BUFFER_SIZE = 69,
    GMD_PJRT_BUFFER_MEMORY = 71,
    GMD_PJRT_BUFFER_DELETE = 72,
    GMD_PJRT_BUFFER_IS_DELETED = 73,
    GMD_PJRT_BUFFER_COPY_TO_MEMORY = 97,
    GMD_PJRT_N_CALLS
};

struct gmd_pjrt_figure {
    int64_t value;
    bool is_set;
};

/* What the job passes may end after the member that its call uses. */
struct gmd_pjrt_args {
    size_t size_bytes;
    void *extensions;
    void *subject; /* The client, device, buffer and so on. */
    union {
        void *handle;
        size_t count;
        int id;
        bool is_true;
        struct {
            void *const *items;
            size_t n;
        } list;
        struct {
            const char *text;
            size_t length;
        } message;
        struct {
            void *memory, *buffer;
        } copy;
        struct {
            uintptr_t source[7];
            void *device, *memory, *layout, *event, *buffer;
        } from_host;
        struct {
            void *options;
            void *const *const *arguments; /* A list for each device, as are the next two. */
            size_t n_devices, n_arguments;
            void *const *const *outputs;
            void *const *events;
        } execute;
        struct {
            int64_t used_bytes;
            struct gmd_pjrt_figure peak, n_allocations, largest_allocation, limit, unused[3],
                largest_free, pool;
            /* A plugin refuses a struct that is shorter than its own, which grows. */
            struct gmd_pjrt_figure later[16];
        } stats;
    };
};

/* True if the job's struct is long enough to have the member. */
#define GMD_PJRT_HAS(args, member)                                                                 \
    ((args)->size_bytes >= offsetof(struct gmd_pjrt_args, member) + sizeof((args)->member))

typedef void *gmd_pjrt_fn(struct gmd_pjrt_args *args);

/* The plugin's own functions. */
extern gmd_pjrt_fn *gmd_pjrt[GMD_PJRT_N_CALLS];

/* Call once, when the plugin runs. Returns NULL, or why its table cannot be trusted. */
const char *gmd_pjrt_init(const struct gmd_image *plugin);

/* From now on jaxlib calls ours, which must call the plugin's. Returns false if it could not be. */
bool gmd_pjrt_hook(enum gmd_pjrt_call call, gmd_pjrt_fn *ours);

/* Makes a call that takes only its subject. Returns false if it gave an error. */
bool gmd_pjrt_ask(struct gmd_pjrt_args *out, enum gmd_pjrt_call call, void *subject);

#endif
