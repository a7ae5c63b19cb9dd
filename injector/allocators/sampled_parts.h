/* The parts of an allocator's segments at one reading, as an account of the ledger. */
#ifndef GMD_INJECTOR_ALLOCATORS_SAMPLED_PARTS_H
#define GMD_INJECTOR_ALLOCATORS_SAMPLED_PARTS_H

#include "proto/report.pb-c.h"

struct gmd_sampled_part {
    Gmd__Kind kind;
    uint64_t bytes;
};

/* Needs the ledger's lock. */
void gmd_sampled_parts_enter(uint32_t gpu, const struct gmd_sampled_part *parts, size_t n_parts);

#endif
