/* The note that a command starts CUPTI in a job, and what that costs. */
#ifndef GMD_CLI_RUN_CUPTI_NOTICE_H
#define GMD_CLI_RUN_CUPTI_NOTICE_H

#include "cli/base/base.h"

/* One line on stderr. */
void gmd_cupti_notice_say(void);

/* The same and any way to avoid it, if a job with these options and this shell's variables would.
 */
void gmd_cupti_notice_for_jobs(const struct gmd_options *options, const char *where);

/*
 * Asks for the running processes that the selector matches, and returns the list of those that have
 * no CUPTI and could start it. It is empty after any failure. The caller puts it.
 */
json_object *gmd_processes_without_cupti(const struct gmd_options *options,
                                         const Gmd__Selector *selector);

#endif
