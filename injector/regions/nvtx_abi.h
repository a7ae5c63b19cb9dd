/*
 * The part of NVTX's interface for tools that we use, declared here so that the build needs none of
 * its headers. NVTX only ever adds to it. The tests call us through the real headers.
 */
#ifndef GMD_INJECTOR_REGIONS_NVTX_ABI_H
#define GMD_INJECTOR_REGIONS_NVTX_ABI_H

#include <stddef.h>
#include <stdint.h>

#define GMD_NVTX_CALLBACKS_TABLE 1U

enum {
    GMD_NVTX_MODULE_CORE = 1,
    GMD_NVTX_MODULE_DOMAINS = 5,
};

enum {
    GMD_NVTX_MESSAGE_NARROW = 1,
    GMD_NVTX_MESSAGE_WIDE = 2,
    GMD_NVTX_MESSAGE_REGISTERED = 3,
};

struct gmd_nvtx_event {
    uint16_t version;
    uint16_t size_bytes;
    uint32_t category_colour_and_payload[7];
    int32_t message_type;
    const void *message;
};

typedef void (*gmd_nvtx_function)(void);

struct gmd_nvtx_callbacks {
    size_t size_bytes;
    /* Gives the addresses of a module's function pointers, by id. Returns 0 on failure. */
    int (*get_module)(int module, gmd_nvtx_function ***out_table, unsigned *out_n_functions);
};

typedef const void *gmd_nvtx_get_table_fn(uint32_t id);

/* Returning 0 makes NVTX do nothing in the library that asked. */
typedef int gmd_nvtx_initialize_fn(gmd_nvtx_get_table_fn *get_table);

#define GMD_NVTX_EXTENSION_PAYLOADS 2U

/* The slots of that extension. */
enum {
    GMD_NVTX_PAYLOAD_PUSH = 3,
    GMD_NVTX_PAYLOAD_POP = 4,
    GMD_NVTX_PAYLOAD_START = 5,
    GMD_NVTX_PAYLOAD_END = 6,
};

struct gmd_nvtx_segment {
    size_t id;
    size_t n_slots;
    intptr_t *slots;
};

struct gmd_nvtx_extension {
    uint16_t version;
    uint16_t size_bytes;
    uint16_t id;
    uint16_t compatibility; /* Its high byte changes when the slots do. */
    size_t n_segments;
    const struct gmd_nvtx_segment *segments;
};

typedef int gmd_nvtx_extend_fn(const struct gmd_nvtx_extension *extension);

#endif
