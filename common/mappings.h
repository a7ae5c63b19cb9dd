/* What a process has mapped, as /proc shows it. */
#ifndef GMD_MAPPINGS_H
#define GMD_MAPPINGS_H

#include <stdint.h>

#define GMD_THIS_PROCESS 0U

/* A process that has a CUDA context maps this. NVML alone maps only the other devices. */
#define GMD_CONTEXT_DEVICE "nvidia-uvm"

/* Returns 1 if a mapping's name holds that text, 0 if none does, or a negative errno. */
int gmd_has_mapping(uint32_t pid, const char *name);

#endif
