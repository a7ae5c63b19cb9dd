/* The rank that a launcher gave this process. */
#ifndef GMD_RANK_H
#define GMD_RANK_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/common.h"

/* The innermost launcher wins: torchrun under srun sets both the first name and the last. */
static inline bool gmd_rank_from_environment(uint32_t *out)
{
    static const char *const names[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                        "SLURM_PROCID"};

    for (size_t i = 0; i < GMD_COUNT(names); i++) {
        const char *text = getenv(names[i]);
        if (!text || *text < '0' || *text > '9')
            continue;
        char *end;
        unsigned long long rank = strtoull(text, &end, 10);
        if (*end == '\0' && rank <= INT32_MAX) {
            *out = (uint32_t)rank;
            return true;
        }
    }
    return false;
}

#endif
