/* Finds the CUPTI that a job would use, and which chips this machine has. */
#ifndef GMD_CLI_METRICS_CHIPS_H
#define GMD_CLI_METRICS_CHIPS_H

#include "cli/base/message.h"

#define GMD_CHIPS_MAX 4U

/* Rows of a product and its chip, ending with NULLs. */
extern const char *const gmd_products[][2];

struct gmd_chips {
    void *cupti;                   /* A dlopen handle, never closed. */
    char names[GMD_CHIPS_MAX][32]; /* Each kind once, in CUDA's order. */
    size_t n_names;                /* 0 if no GPU told its chip. */
};

/*
 * With `named`, a chip such as GH100 or a product such as H200, no GPU is looked for. Without it
 * this process starts CUDA, and is no place to fork a job from. program is the job's, or NULL.
 * Returns 0, or -ENOENT if there is no CUPTI.
 */
int gmd_chips_find(struct gmd_chips *out, const char *named, const char *program,
                   struct gmd_error *error);

#endif
