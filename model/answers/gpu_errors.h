/* The GPUs for which NVML gave an error in place of figures. */
#ifndef GMD_MODEL_ANSWERS_GPU_ERRORS_H
#define GMD_MODEL_ANSWERS_GPU_ERRORS_H

#include "model/answers/answers.h"

/* Writes those that the question covers, unless writer is NULL. Returns the worst, or NULL. */
const struct gmd_gpu_error *gmd_list_gpu_errors(const struct gmd_question *question,
                                                struct gmd_writer *writer);

#endif
