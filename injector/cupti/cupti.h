/*
 * This folder starts CUPTI, shares it with the job's profilers, and reads its activity records. It
 * runs on the job's threads, the prober and CUPTI's own. Starting CUPTI slows the job from then on,
 * and can never be undone.
 */
#ifndef GMD_INJECTOR_CUPTI_CUPTI_H
#define GMD_INJECTOR_CUPTI_CUPTI_H

#include <stdbool.h>

#include "injector/cupti/share.h"

/*
 * Once, at cuInit. ours hears the callbacks that we ask for, if CUPTI is ever started. It neither
 * loads CUPTI nor calls it, but redirects the calls to a copy that the job has loaded.
 */
void gmd_cupti_prepare(gmd_callback_fn *ours);

/*
 * At cuInit, or in a job that is running. Returns NULL, or why it could not start, as text that is
 * never changed or freed. It may be called again.
 */
const char *gmd_cupti_start(void);

bool gmd_cupti_is_started(void);

/* The copy of CUPTI that a profiler has opened since cuInit, whose calls we do not see; or NULL. */
void *gmd_cupti_find_unshared(void);

#endif
