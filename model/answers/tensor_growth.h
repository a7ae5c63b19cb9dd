/*
 * Finds the lines whose tensors keep growing. Tensors are sampled less often as they become
 * many, so the windows of growth.h hold equal numbers of samples here, and not equal times.
 */
#ifndef GMD_MODEL_ANSWERS_TENSOR_GROWTH_H
#define GMD_MODEL_ANSWERS_TENSOR_GROWTH_H

#include "model/answers/answers.h"
#include "model/stacks/groups.h"

/* Adds the sites that grow, or did until the process ended. Returns how many, or -ENOMEM. */
int gmd_tensors_find_growing(const struct gmd_question *question, struct gmd_site_groups *groups);

#endif
