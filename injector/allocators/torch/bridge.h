/* The injector's functions that watcher.py calls. */
#ifndef GMD_TORCH_BRIDGE_H
#define GMD_TORCH_BRIDGE_H

#include "injector/allocators/torch/python_api.h"

/* With the GIL. Returns a new dict of them by name, or NULL with an exception set. */
gmd_py_object *gmd_bridge_new(void);

#endif
