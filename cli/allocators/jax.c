#include "cli/allocators/allocators.h"

const struct gmd_framework gmd_framework_jax = {
    .key = "jax",
    .state_field = "jax_state",
    .name = "JAX",
    .variable = "GPUMEM_JAX",
    .parts_space = GMD__SPACE__SPACE_JAX,
    .library = "XLA/JAX",
    .tensors_source = "bytes_in_use of memory_stats()",
    .cap_source = "XLA_PYTHON_CLIENT_MEM_FRACTION",
    .is_pool = true,
};
