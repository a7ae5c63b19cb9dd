/*
 * A small CUDA job in a child process. gpumemctl itself never loads the driver, so it needs none,
 * and outlives one that crashes or hangs.
 */
#ifndef GMD_CLI_DOCTOR_PROBE_H
#define GMD_CLI_DOCTOR_PROBE_H

#include <sys/types.h>

#include "cli/base/answer.h"
#include "common/units.h"

/* It makes both allocations, and gives the second back. */
#define GMD_PROBE_KEPT_BYTES (2 * GMD_MIB)
#define GMD_PROBE_FREED_BYTES (6 * GMD_MIB)

enum gmd_probe_stage {
    GMD_PROBE_LOADING,  /* libcuda. */
    GMD_PROBE_STARTING, /* cuInit, in which the injector starts. */
    GMD_PROBE_ALLOCATING,
    GMD_PROBE_DONE,
};

struct gmd_probe_facts {
    enum gmd_probe_stage stage; /* How far it got. */
    char failure[256];          /* Why it got no further, unless it is done. */
    int result;                 /* The CUresult behind that, or 0. */
    int driver_version;         /* As 13000 for CUDA 13.0. */
    int n_gpus;
    char gpu_name[96];
    char injector_failure[256]; /* Empty if the injector loads. */
    char cupti_path[1024];      /* The one that the job has or would load; or empty. */
    uint32_t cupti_version;     /* As cuptiGetVersion gives it, or 0. */
};

struct gmd_probe {
    pid_t pid; /* 0 once it has been reaped. */
    int fd;
    struct gmd_probe_facts facts;
};

/*
 * Runs it with these variables added, until it is done, fails or has used up timeout_ns. One that
 * is done holds its memory until gmd_probe_end. Call it with no other thread running.
 */
void gmd_probe_run(struct gmd_probe *probe, json_object *variables, uint64_t timeout_ns);
void gmd_probe_end(struct gmd_probe *probe);

#endif
