/* Chooses how the calls of calls/list.h are seen: by direct hooks, or by CUPTI's callbacks. */
#ifndef GMD_HOOKS_H
#define GMD_HOOKS_H

#include "proto/report.pb-c.h"

/* Once, inside cuInit, after gmd_cupti_prepare. Returns NULL, or why neither way works. */
const char *gmd_hooks_start(void);

/* On the prober, after each sample that had a GPU in it: marks the figures if calls go unseen. */
void gmd_hooks_check(void);

/* Any thread. */
Gmd__Hooks gmd_hooks_in_use(void);

/* Why they are not direct, or NULL. */
const char *gmd_hooks_reason(void);

#endif
