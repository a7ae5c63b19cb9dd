#include "injector/allocators/torch/tensors.h"

#include <string.h>

#include "common/common.h"
#include "common/map.h"
#include "injector/base/base.h"
#include "injector/base/dictionary.h"
#include "injector/base/gpus.h"
#include "injector/ledger/ledger.h"
#include "proto/proto.h"

struct given {
    uint64_t ordinal, address, bytes, stack;
};

struct tensor {
    uint64_t bytes;
    uint32_t site;
    uint32_t stack : 31;
    uint32_t is_kept : 1;
};

static struct gmd_map live = GMD_MAP_INIT(struct tensor); /* By address; under the ledger's lock. */

uint32_t gmd_tensors_define_stack(const void *frames, size_t size_bytes, bool is_truncated)
{
    static uint64_t no_addresses[GMD_STACK_MAX_FRAMES];
    static uint32_t no_modules[GMD_STACK_MAX_FRAMES];
    uint32_t columns[3][GMD_STACK_MAX_FRAMES];
    size_t n = GMD_MIN(size_bytes / (3 * sizeof(uint32_t)), GMD_STACK_MAX_FRAMES);

    for (size_t i = 0; i < 3 * n; i++)
        memcpy(&columns[i % 3][i / 3], (const char *)frames + i * sizeof(uint32_t),
               sizeof(uint32_t));

    Gmd__Stack stack = GMD__STACK__INIT;
    stack.n_module = stack.n_address = stack.n_function = stack.n_file = stack.n_line = n;
    stack.module = no_modules;
    stack.address = no_addresses;
    stack.function = columns[0];
    stack.file = columns[1];
    stack.line = columns[2];
    stack.truncated = is_truncated;
    Gmd__Definition definition = GMD__DEFINITION__INIT;
    definition.body_case = GMD__DEFINITION__BODY_STACK;
    definition.stack = &stack;
    return gmd_dictionary_define(&definition);
}

static struct given given_at(const void *tensors, size_t index)
{
    struct given given;
    memcpy(&given, (const char *)tensors + index * sizeof(given), sizeof(given));
    return given;
}

static void free_missing(const void *tensors, size_t n, uint64_t now_ns)
{
    for (size_t i = 0; i < n; i++) {
        struct given given = given_at(tensors, i);
        struct tensor *known = gmd_map_find(&live, given.address);
        if (known && known->bytes == given.bytes && known->stack == given.stack)
            known->is_kept = true;
    }

    size_t cursor = 0;
    for (struct tensor *tensor; (tensor = gmd_map_next(&live, &cursor));) {
        if (tensor->is_kept)
            continue;
        gmd_ledger_post_at(GMD__OP__OP_FREE, tensor->site, tensor->bytes, gmd_map_key(tensor),
                           now_ns);
        gmd_map_erase(&live, tensor);
        cursor--;
    }
}

static void add_new(struct given given, uint64_t now_ns)
{
    struct tensor *known = gmd_map_find(&live, given.address);
    if (known) {
        known->is_kept = false;
        return;
    }

    uint32_t gpu = gmd_gpus_known_id((int)given.ordinal);
    uint32_t site = gpu ? gmd_ledger_site_in((struct gmd_site){gpu, GMD__KIND__KIND_TENSOR},
                                             (uint32_t)given.stack, 0)
                        : 0;
    if (site == 0 || given.address == 0)
        return;
    struct tensor *tensor = gmd_map_put(&live, given.address);
    if (!tensor) {
        gmd_ledger_mark_no_memory();
        return;
    }
    *tensor = (struct tensor){.bytes = given.bytes, .site = site, .stack = (uint32_t)given.stack};
    gmd_ledger_post_at(GMD__OP__OP_ALLOCATE, site, given.bytes, given.address, now_ns);
}

void gmd_tensors_replace(const void *tensors, size_t size_bytes)
{
    size_t n = size_bytes / sizeof(struct given);

    gmd_ledger_lock();
    uint64_t now_ns = gmd_host_now_ns();
    free_missing(tensors, n, now_ns);
    for (size_t i = 0; i < n; i++)
        add_new(given_at(tensors, i), now_ns);
    gmd_ledger_unlock();
}
