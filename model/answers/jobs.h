/* Which jobs a selector means, and what answers say of one. */
#ifndef GMD_MODEL_ANSWERS_JOBS_H
#define GMD_MODEL_ANSWERS_JOBS_H

#include "model/jobs/measure.h"

/* True if the selector matches a member, or the job itself if it asks nothing of a member. */
bool gmd_job_matches(const struct gmd_job *job, const Gmd__Selector *selector);

/* Writes the members of a JOB object (docs/reference/json.md). All of it is public. */
void gmd_write_job(struct gmd_writer *writer, const struct gmd_job *job,
                   const struct gmd_job_view *view);

/* That of the last to have GPU memory, of its processes that the viewer may see; or NULL. */
const char *gmd_job_title(const struct gmd_viewer *viewer, const struct gmd_job *job);

#endif
