/*
 * Plays the lines of a .mem_events file to a model, as the events of one process. It does the
 * injector's work: it knows each live allocation, so that a free goes to the site that made it. It
 * runs on the thread that feeds the model.
 */
#ifndef GMD_MODEL_CAPTURE_MEM_EVENTS_MEM_EVENTS_H
#define GMD_MODEL_CAPTURE_MEM_EVENTS_MEM_EVENTS_H

#include "model/capture/mem_events/line.h"
#include "model/state/state.h"

struct gmd_mem_run;

/*
 * All of these return 0, or -EBADMSG or -ENOMEM with error filled in. The model and the error are
 * borrowed. name stands for the process where a job's name would.
 */
int gmd_mem_run_new(struct gmd_mem_run **out, struct gmd_model *model, const char *name,
                    struct gmd_error *error);
int gmd_mem_run_add(struct gmd_mem_run *run, const struct gmd_mem_line *line, uint64_t line_number);

/* cut_line is the number of a last line that is not whole, or 0. */
int gmd_mem_run_finish(struct gmd_mem_run *run, uint64_t cut_line);

/* True if the line frees a live allocation and repeats its label, so none of it can be missing. */
bool gmd_mem_run_confirms(const struct gmd_mem_run *run, const struct gmd_mem_line *line);

void gmd_mem_run_free(struct gmd_mem_run *run);

#endif
