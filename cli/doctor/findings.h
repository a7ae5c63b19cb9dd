/* What `doctor` has found: a JSON list of {"name", "result", "message", "cure"}. */
#ifndef GMD_CLI_DOCTOR_FINDINGS_H
#define GMD_CLI_DOCTOR_FINDINGS_H

#include "cli/base/answer.h"
#include "cli/base/message.h"

/* One check may make several findings. */
struct gmd_check {
    json_object *findings; /* Borrowed. */
    const char *name;
};

GMD_PRINTF(2) void gmd_check_pass(struct gmd_check check, const char *format, ...);
/* It could not be made, because another one failed or there is nothing to check. */
GMD_PRINTF(2) void gmd_check_skip(struct gmd_check check, const char *format, ...);
/* Memory tracing works, but something else will not. */
GMD_PRINTF(3)
void gmd_check_warn(struct gmd_check check, const char *cure, const char *format, ...);
GMD_PRINTF(3)
void gmd_check_fail(struct gmd_check check, const char *cure, const char *format, ...);

/* How many findings have that result. */
size_t gmd_findings_count(json_object *findings, const char *result);

#endif
