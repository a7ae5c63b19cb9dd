/*
 * Sees a tensor become a parameter or a gradient. The hooks are pointers in PyTorch's data: two
 * imports, and an entry of a table of virtual functions. They run on the job's threads.
 */
#ifndef GMD_INJECTOR_ALLOCATORS_TORCH_PARAMETERS_H
#define GMD_INJECTOR_ALLOCATORS_TORCH_PARAMETERS_H

#include "injector/stacks/image.h"

/* The step of the backward pass that gives a leaf its gradient. */
#define GMD_ACCUMULATE_GRAD                                                                        \
    "_ZN5torch8autograd14AccumulateGrad5applyEOSt6vectorIN2at6TensorESaIS4_EE"

/* Does nothing for a library that has none of them. One thread at a time. */
void gmd_parameters_redirect(const struct gmd_image *image);

/* On the thread that has just made a tensor with a record. */
void gmd_parameters_note_tensor(uint64_t address, bool is_gradient);

bool gmd_parameters_see_gradients(void);

#endif
