/*
 * The report of the allocator's state and parts. Any thread; each takes a lock before the ledger's.
 */
#ifndef GMD_INJECTOR_ALLOCATORS_TORCH_FIGURES_H
#define GMD_INJECTOR_ALLOCATORS_TORCH_FIGURES_H

#include "injector/allocators/torch/device.h"
#include "proto/torch.pb-c.h"

/* Before any event. */
void gmd_figures_init(bool has_all_lines);

/* Reads PyTorch's version from the package that holds this library, if it is in one. */
void gmd_figures_find_version(const char *library_path);

/*
 * Measures the devices that have changed, unless that has lately taken too long, and posts the
 * report if it is news. is_wanted overrides both. is_current says that events are still followed.
 */
void gmd_figures_update(bool is_wanted, bool is_current);

/* Measures one device now. Returns 0 or -ENOMEM. */
int gmd_figures_measure(Gmd__TorchGpu *out, const struct gmd_torch_device *device);

/* Says why there are no figures: until the first event, or for good. The text is a literal. */
void gmd_figures_leave_alone(const char *reason, bool is_for_good);

#endif
