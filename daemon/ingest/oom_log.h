/* The log's line about an allocation that failed. */
#ifndef GMD_DAEMON_INGEST_OOM_LOG_H
#define GMD_DAEMON_INGEST_OOM_LOG_H

#include "daemon/process/process.h"

/* uuid is NULL for host memory, and gpu is NULL if NVML had nothing fresh. */
void gmd_oom_log(const struct gmd_process *process, const Gmd__Oom *oom, const char *uuid,
                 const Gmd__GpuReading *gpu);

#endif
