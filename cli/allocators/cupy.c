#include "cli/allocators/allocators.h"

const struct gmd_framework gmd_framework_cupy = {
    .key = "cupy",
    .state_field = "cupy_state",
    .name = "CuPy",
    .variable = "GPUMEM_CUPY",
    .parts_space = GMD__SPACE__SPACE_CUPY,
    .library = "CuPy",
    .tensors_source = "the pool's used_bytes()",
    .cap_source = "CUPY_GPU_MEMORY_LIMIT or set_limit",
    .is_pool = true,
};
