/* The HTML report: answers, put into the page that embed.cmake builds from page/. Main thread. */
#ifndef GMD_CLI_REPORT_REPORT_H
#define GMD_CLI_REPORT_REPORT_H

#include "cli/analysis/analysis.h"
#include "cli/base/answer.h"
#include "cli/source/source.h"

/*
 * Collects the answers that a report shows. Only the page reads their layout, so it may change.
 * Fails if no process matches or the source is lost. A query that is only refused leaves
 * {"refusal": TEXT} in its answer's place. The caller puts the result.
 */
int gmd_report_gather(json_object **out, struct gmd_answer_source *source,
                      const struct gmd_options *options,
                      const struct gmd_suppressions *suppressions, struct gmd_error *error);

/* The page, before and after its data. */
extern const char gmd_page_start[];
extern const char gmd_page_end[];

/* Errors show in ferror. */
void gmd_report_write(FILE *file, json_object *report);

#endif
