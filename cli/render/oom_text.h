/*
 * An OOM's cause and advice, in the words that the terminal and the report share. Each function
 * returns heap text that is not yet printable, or NULL if there is nothing to say.
 */
#ifndef GMD_CLI_RENDER_OOM_TEXT_H
#define GMD_CLI_RENDER_OOM_TEXT_H

#include "cli/render/label.h"

/* What refused the request, or how much was free. */
char *gmd_oom_refusal(json_object *oom);

/* Its allocator's verdict, or how to get one. */
char *gmd_oom_verdict(json_object *oom);

/* The name of a GROUP that grew, and the line in another file that it was reached from. */
char *gmd_oom_growing_place(json_object *group);

/* advice is an item of the OOM's list. */
char *gmd_oom_advice(json_object *oom, json_object *advice);

#endif
