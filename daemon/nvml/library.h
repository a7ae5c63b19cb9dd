/* libnvidia-ml, opened at run time. Any call may hang, so this is for the sampler's thread only. */
#ifndef GMD_DAEMON_NVML_LIBRARY_H
#define GMD_DAEMON_NVML_LIBRARY_H

#include <stdbool.h>

#include "common/error.h"
#include "common/nvml_abi.h"
#include "proto/capture.pb-c.h"

struct gmd_nvml;

struct gmd_pass_gpu {
    Gmd__GpuReading reading;
    char uuid[GMD_NVML_UUID_BYTES];
    char name[GMD_NVML_NAME_BYTES];
    Gmd__Mig mig;
    char parent_uuid[GMD_NVML_UUID_BYTES];
};

/* A Reading and the memory that it points to. The loop fills in who the holders are; their commands
 * are then heap strings of the pass. */
struct gmd_pass {
    Gmd__Reading reading;
    struct gmd_error error;
    uint64_t cpu_ns;  /* What it cost. */
    bool is_released; /* Made by gmd_nvml_release. */
    struct gmd_pass_gpu gpus[];
};

/* Opens nothing yet. Returns NULL if memory ran out. */
struct gmd_nvml *gmd_nvml_new(void);
void gmd_nvml_free(struct gmd_nvml *nvml);

/*
 * Reads every GPU, first opening the library if that has not worked yet. A quick pass repeats the
 * last utilization. Returns NULL only if memory ran out.
 */
struct gmd_pass *gmd_nvml_read(struct gmd_nvml *nvml, bool is_quick);

/* Closes the library until the next read, and returns a failed pass that says so, or NULL. */
struct gmd_pass *gmd_nvml_release(struct gmd_nvml *nvml);

/* These two are for any thread. */
struct gmd_pass *gmd_pass_new_failed(const char *message);
void gmd_pass_free(struct gmd_pass *pass);

#endif
