/* The injector's functions that watcher.py calls. */
#ifndef GMD_INJECTOR_ALLOCATORS_TORCH_BRIDGE_H
#define GMD_INJECTOR_ALLOCATORS_TORCH_BRIDGE_H

#include "injector/allocators/torch/python_api.h"

#include <stdint.h>

/* on_shutdown is called without the GIL, as the interpreter begins to shut down. */
void gmd_bridge_init(void (*on_shutdown)(uint64_t deadline_ns));

/* With the GIL. Returns a new dict of them by name, or NULL with an exception set. */
gmd_py_object *gmd_bridge_new(void);

#endif
