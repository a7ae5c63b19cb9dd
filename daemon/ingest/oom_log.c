#include "daemon/ingest/oom_log.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/common.h"
#include "common/units.h"
#include "daemon/core/log.h"

#define PART_BYTES 400

static void describe_largest(char out[static PART_BYTES], const struct gmd_processes *processes,
                             const Gmd__GpuReading *gpu)
{
    const Gmd__Holder *largest = NULL;
    for (size_t i = 0; i < gpu->n_holders; i++) {
        if (gpu->holders[i]->bytes > (largest ? largest->bytes : 0))
            largest = gpu->holders[i];
    }
    if (!largest)
        return;

    const struct gmd_process *process = gmd_processes_find(processes, largest->process);
    snprintf(out, PART_BYTES, "; the largest holder is pid %u (%s) with %s", largest->pid,
             process && process->command[0] ? process->command : "-",
             gmd_format_size(largest->bytes).text);
}

void gmd_oom_log(const struct gmd_process *process, const Gmd__Oom *oom, const char *uuid,
                 const Gmd__GpuReading *gpu)
{
    char repeats[PART_BYTES] = "";
    char free_text[PART_BYTES] = "";
    char largest[PART_BYTES] = "";

    if (oom->n_failures > 1)
        snprintf(repeats, sizeof(repeats), ", %" PRIu64 " times", oom->n_failures);
    if (gpu && gpu->free_bytes >= 0)
        snprintf(free_text, sizeof(free_text), "; GPU %u has %s free", gpu->index,
                 gmd_format_size(gpu->free_bytes).text);
    if (gpu)
        describe_largest(largest, process->table, gpu);

    gmd_log("out of memory: pid %u (%s) of uid %u asked for %s on %s%s%s%s%s", process->pid,
            process->command[0] ? process->command : "-", process->uid,
            oom->requested_bytes
                ? gmd_format_size((int64_t)GMD_MIN(oom->requested_bytes, INT64_MAX)).text
                : "a CUDA context",
            uuid ? uuid : "the host", oom->by_limit ? ", past its limit" : "", repeats, free_text,
            largest);
}
