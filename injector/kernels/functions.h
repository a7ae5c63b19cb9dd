/* The names of the handles that kernels are launched by. Any thread, with no lock held. */
#ifndef GMD_INJECTOR_KERNELS_FUNCTIONS_H
#define GMD_INJECTOR_KERNELS_FUNCTIONS_H

#include <stdbool.h>

#include "injector/kernels/code.h"

/*
 * A launch takes a module's function or a library's kernel, which are asked about by different
 * calls. A wrong guess would put an error in the job's driver log, so each handle is noted as it is
 * given out. name may be NULL.
 */
void gmd_functions_note(const void *handle, bool is_kernel, const char *name);
void gmd_functions_note_instance(const void *function, const void *kernel);

/* Before code is unloaded, whose handles may then go to other kernels. */
void gmd_functions_forget_names(void);

/* The handle must be valid. Calls the driver the first time. */
struct gmd_code gmd_functions_describe(void *handle, uint32_t gpu);

#endif
