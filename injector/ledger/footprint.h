/*
 * A GPU's footprint: all that the driver is known to hold there for the process. It is an account
 * like the others, so its peak is of one moment, and survives lost records.
 */
#ifndef GMD_INJECTOR_LEDGER_FOOTPRINT_H
#define GMD_INJECTOR_LEDGER_FOOTPRINT_H

#include "injector/ledger/ledger.h"

/* Records it, if it has changed. In the same hold of the lock as the change of any of its parts. */
void gmd_footprint_update(uint32_t gpu, uint64_t now_ns);

/* What the driver takes beyond the bytes that allocations and arrays asked for. */
void gmd_footprint_add_rounding(uint32_t gpu, int64_t bytes);
uint64_t gmd_footprint_rounding_bytes(uint32_t gpu);

/*
 * What the driver said that it holds for graphs' allocations. Growth goes to the stack, in the
 * calling thread's region; what is given back is taken from the newest.
 */
void gmd_footprint_set_graphs(uint32_t gpu, uint64_t bytes, uint32_t stack);

#endif
