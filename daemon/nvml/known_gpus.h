/* Every GPU that NVML has named since the daemon started. For the sampler's thread only. */
#ifndef GMD_DAEMON_NVML_KNOWN_GPUS_H
#define GMD_DAEMON_NVML_KNOWN_GPUS_H

#include <stdbool.h>

#include "common/nvml_abi.h"
#include "proto/capture.pb-c.h"
#include "proto/proto.h"

/* Zero means empty. */
struct gmd_known_gpus {
    struct gmd_known_gpu {
        char uuid[GMD_NVML_UUID_BYTES];
        unsigned index; /* When it was last listed. */
        bool is_listed; /* In the reading that is being made. */
    } items[GMD_GPUS_MAX];
    size_t n;
};

/* Call for each GPU that a reading counts. uuid is empty if it cannot be opened. */
void gmd_known_gpus_list(struct gmd_known_gpus *known, unsigned index, const char *uuid,
                         unsigned n_counted);

/* Ends the reading, which gets an error for each known GPU that it left out. */
void gmd_known_gpus_note_vanished(struct gmd_known_gpus *known, Gmd__Reading *reading);

#endif
