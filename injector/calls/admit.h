/* Holds calls to the memory limit. Each call that it may refuse takes its result pointer first. */
#ifndef GMD_INJECTOR_CALLS_ADMIT_H
#define GMD_INJECTOR_CALLS_ADMIT_H

#include "injector/calls/call.h"

/* At the entry. gpu 0 is the host's memory, or a call that the driver will fail anyway. */
void gmd_admit(struct gmd_call *call, uint32_t gpu, uint64_t bytes);

/* The same for a pool. gpu is the stream's, for a pool that has not been seen yet. */
void gmd_admit_from_pool(struct gmd_call *call, CUmemoryPool pool, CUstream stream, uint32_t gpu,
                         uint64_t bytes);

/* At the entry of a free, with the ledger's lock held. */
void gmd_admit_free(struct gmd_call *call, const struct gmd_allocation *allocation);

/* At the exit of a call whose admission is_open, after its handler. */
void gmd_admit_settle(struct gmd_call *call);

#endif
