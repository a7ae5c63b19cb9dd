/* Merges NVML's compute, graphics and MPS process lists of one GPU. */
#ifndef GMD_DAEMON_NVML_HOLDERS_H
#define GMD_DAEMON_NVML_HOLDERS_H

#include "common/nvml_abi.h"
#include "proto/capture.pb-c.h"

/*
 * Sorts processes, which is all the lists one after another, and gives gpu one holder for each
 * PID. The MPS list is the last, from first_mps on. gpu->holders is one heap block. Returns 0 or
 * -ENOMEM.
 */
__attribute__((warn_unused_result)) int gmd_holders_merge(Gmd__GpuReading *gpu,
                                                          struct gmd_nvml_process *processes,
                                                          size_t n_processes, size_t first_mps);

/* Returns the figure, or -1 for one that says "not available". */
int64_t gmd_nvml_bytes(unsigned long long figure);

#endif
