/* What gives way at a quota: finished jobs first, then detail, and totals last. */
#ifndef GMD_MODEL_INGEST_PRESSURE_H
#define GMD_MODEL_INGEST_PRESSURE_H

#include "model/state/state.h"

/* Frees some of the user's memory, or with 0 anyone's. Returns false if nothing may go. */
bool gmd_model_make_room(struct gmd_proc *payer, uint64_t user, bool is_for_detail);

#endif
