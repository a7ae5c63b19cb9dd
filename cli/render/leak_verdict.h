/* What an answer of `leaks` comes to, in the words that the terminal and the report share. */
#ifndef GMD_CLI_RENDER_LEAK_VERDICT_H
#define GMD_CLI_RENDER_LEAK_VERDICT_H

#include "cli/render/label.h"

/* From worst to best. */
enum gmd_leak_result {
    GMD_LEAK_GROWING,
    GMD_LEAK_UNFREED,
    GMD_LEAK_UNKNOWN,
    GMD_LEAK_NONE,
};

/* Of an answer whose suppressions have been applied. NULL is unknown. */
enum gmd_leak_result gmd_leak_result(json_object *answer);

/* "growing", "unfreed", "unknown" or "none". */
const char *gmd_leak_result_name(enum gmd_leak_result result);

/* A sentence or two, which the caller frees. */
char *gmd_leak_verdict(json_object *answer);

static inline bool gmd_group_grows(json_object *group)
{
    return gmd_field_int(group, "bytes_per_second") > 0;
}

/* "4.0 MiB/s", or for a slow one "120.0 KiB/min". */
struct gmd_label gmd_label_rate(int64_t bytes_per_second);

/* Of the GROWTH of a failure: "Its memory had been growing by ...". Empty for NULL. */
struct gmd_label gmd_growth_sentence(json_object *growth);

#endif
