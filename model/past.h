/*
 * Ended processes that outlast the model. Each is saved as a capture of its own, loaded into a
 * model of its own when somebody asks about it, and lent to the live model for one answer.
 */
#ifndef GMD_MODEL_PAST_H
#define GMD_MODEL_PAST_H

#include "model/ask.h"
#include "model/feed.h"
#include "model/walk.h"
#include "proto/past_key.h"

/*
 * Fills the empty buffer with a capture of the ended process, whose clock is unix_offset_ns behind
 * the wall clock. Returns 0, or -ENOMEM or -EFBIG (past max_bytes) with the buffer empty.
 */
int gmd_past_save(const struct gmd_proc *proc, uint64_t unix_offset_ns, size_t max_bytes,
                  struct gmd_buffer *out);

/*
 * Loads what gmd_past_save wrote, and gives the process that key. It shares nothing with other
 * models, so any thread may do this. Returns 0, -ENOMEM, or another error for a bad capture.
 */
int gmd_past_load(struct gmd_proc **out, const struct gmd_buffer *capture, uint32_t key,
                  const struct gmd_model_options *like, struct gmd_error *error);

/* Frees a loaded process with its model. Accepts NULL. */
void gmd_past_free(struct gmd_proc *proc);

/*
 * Thins the timeline, drops the frames of all but the largest stacks and all but the newest
 * measured launches, and cuts long texts. No total or peak changes. Returns 0 or -ENOMEM.
 */
__attribute__((warn_unused_result)) int gmd_past_trim(struct gmd_proc *proc);

/* True while the model can answer that topic about the process, though it may be forgotten. */
bool gmd_model_remembers(const struct gmd_model *model, uint32_t key, Gmd__Topic topic);

struct gmd_past {
    struct gmd_proc **procs; /* Borrowed; oldest first. */
    size_t n_procs;
    const char *warning; /* Unless it is empty, the answer's "history_warning". */
};

/* As gmd_model_answer, as if the model also had those processes. */
int gmd_past_answer(struct gmd_model *model, const struct gmd_past *past, const Gmd__Query *query,
                    const struct gmd_viewer *viewer, uint64_t now_ns, struct gmd_buffer *out,
                    struct gmd_error *error);

#endif
