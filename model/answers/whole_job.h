/* The job that a question names as a whole, to hold a sum of its processes against. */
#ifndef GMD_MODEL_ANSWERS_WHOLE_JOB_H
#define GMD_MODEL_ANSWERS_WHOLE_JOB_H

#include "model/answers/answers.h"

#define GMD_LACKS_PROCESSES "some of the job's processes are not kept"

struct gmd_whole_job {
    const struct gmd_job *job; /* Borrowed; NULL if a part of a job is meant, or several jobs. */
    bool lacks_processes;      /* It has had more than the question finds. */
};

struct gmd_whole_job gmd_whole_job_find(const struct gmd_question *question);

#endif
