#include "cli/render/absence.h"

#include <stdlib.h>

#include "cli/render/process.h"

struct gmd_label gmd_absence_sentence(json_object *answer, const char *noun, bool is_filtered,
                                      bool is_capture)
{
    return gmd_label("No %s%s %s.", gmd_field(answer, "nvml_error") ? "traced " : "", noun,
                     is_filtered  ? "matches"
                     : is_capture ? "is in the capture"
                                  : "uses a GPU");
}

void gmd_absence_draw_doubt(struct gmd_screen *screen, json_object *answer)
{
    if (gmd_field(answer, "nvml_error"))
        gmd_screen_say(screen, GMD_WARNING, 0, "Untraced processes may be missing: %s",
                       gmd_field_text(answer, "nvml_error", "-"));
}

/* Returns NULL if all of them would have reported a failure. */
static char *find_doubt(json_object *listing)
{
    json_object *first = NULL;
    int64_t n_others = -1;

    GMD_EACH (process, gmd_field(listing, "processes")) {
        if (gmd_field_true(process, "complete"))
            continue;
        first = first ? first : process;
        n_others++;
    }
    if (!first)
        return NULL;

    bool is_traced = gmd_field_true(first, "traced");
    struct gmd_label others =
        gmd_label(", and %s more", gmd_label_plural(n_others, "process", "processes").text);
    return gmd_sprintf(
        "%s (%s)%s", gmd_process_title(first).text,
        gmd_field_text(first, is_traced ? "incomplete_reason" : "untraced_reason", "-"),
        n_others > 0 ? others.text : "");
}

void gmd_absence_judge_ooms(json_object *ooms, json_object *listing)
{
    char *doubt = find_doubt(listing);
    char *reason = NULL;

    if (!gmd_field(listing, "processes"))
        reason = gmd_sprintf("the processes could not be listed");
    else if (doubt)
        reason = gmd_sprintf("failures may have gone unseen in %s", doubt);
    else if (gmd_field_int(ooms, "n_dropped") > 0)
        reason = gmd_sprintf("some failures were only counted");
    else if (gmd_field(listing, "nvml_error"))
        reason = gmd_sprintf("untraced processes may be missing: %s",
                             gmd_field_text(listing, "nvml_error", "-"));
    gmd_set_bool(ooms, "complete", !reason);
    gmd_set_text(ooms, "incomplete_reason", reason);
    free(reason);
    free(doubt);
}
