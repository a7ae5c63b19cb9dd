/* The newest of what the allocator has said, kept so that each connection can be told. Any thread.
 */
#ifndef GMD_INJECTOR_ALLOCATORS_TORCH_FIGURES_H
#define GMD_INJECTOR_ALLOCATORS_TORCH_FIGURES_H

#include <stdbool.h>

#include "proto/torch.pb-c.h"

/* Notes one GPU's figures, and enters their changes in the ledger. */
void gmd_figures_set(const Gmd__TorchGpu *figures);

/* False if there are none for the GPU with that id. */
bool gmd_figures_get(Gmd__TorchGpu *out, uint32_t gpu);

/* Ends a look. has_lines says that the ledger's tensors are of this moment. */
void gmd_figures_publish(const char *version, const char *lines_reason, bool has_lines);

/* Says why there are no figures, until they are next published. */
void gmd_figures_leave_alone(const char *reason);

bool gmd_figures_are_on(void);

/* Posts the report, even if it has not changed. */
void gmd_figures_post(void);

#endif
