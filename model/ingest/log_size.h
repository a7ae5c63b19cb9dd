/* How large a change log may grow. Its least size counts as totals, and the rest as detail. */
#ifndef GMD_MODEL_INGEST_LOG_SIZE_H
#define GMD_MODEL_INGEST_LOG_SIZE_H

#include "model/state/proc.h"

/* What gmd_proc_shrink_logs would give back. */
uint64_t gmd_proc_spare_log_bytes(const struct gmd_proc *proc);

/*
 * Thins each log to its least size, which keeps its peak and its end, and still has room for two
 * changes of each site. Returns 0 or -ENOMEM.
 */
int gmd_proc_shrink_logs(struct gmd_proc *proc);

#endif
