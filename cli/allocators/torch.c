#include "cli/allocators/allocators.h"

const struct gmd_framework gmd_framework_torch = {
    .key = "torch",
    .state_field = "torch_state",
    .name = "PyTorch",
    .variable = "GPUMEM_TORCH",
    .parts_space = GMD__SPACE__SPACE_TORCH,
    .library = "PyTorch allocator",
    .leak_pattern = "PyTorch*",
    .tensors_source = "torch.cuda.memory_allocated",
    .cap_source = "set_per_process_memory_fraction",
};
