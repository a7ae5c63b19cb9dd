/*
 * Tells one listener of the blocks of device memory that have an address, as they come and go.
 */
#ifndef GMD_INJECTOR_LEDGER_BLOCKS_H
#define GMD_INJECTOR_LEDGER_BLOCKS_H

#include <stdbool.h>
#include <stdint.h>

struct gmd_block {
    uint64_t address;
    uint64_t bytes;
    uint32_t gpu;
    bool is_mapping; /* Of virtual memory, whose address the program keeps when it unmaps it. */
};

/* It is called on the thread that made the driver's call. */
typedef void gmd_block_fn(struct gmd_block block, bool is_held);
extern gmd_block_fn *gmd_block_listener;

static inline void gmd_blocks_tell(struct gmd_block block, bool is_held)
{
    if (gmd_block_listener)
        gmd_block_listener(block, is_held);
}

#endif
