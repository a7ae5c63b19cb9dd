/* What an empty or short list of processes, jobs or failures proves, and what it does not. */
#ifndef GMD_CLI_RENDER_ABSENCE_H
#define GMD_CLI_RENDER_ABSENCE_H

#include "cli/render/label.h"

/* The sentence for an answer of `ps` or `jobs` with no rows. noun is "process" or "job". */
struct gmd_label gmd_absence_sentence(json_object *answer, const char *noun, bool is_filtered,
                                      bool is_capture);

/* Says so if such an answer may lack untraced processes. */
void gmd_absence_draw_doubt(struct gmd_screen *screen, json_object *answer);

/* Gives an answer of `ooms` its complete and incomplete_reason, from `ps --all` of the same. */
void gmd_absence_judge_ooms(json_object *ooms, json_object *listing);

#endif
