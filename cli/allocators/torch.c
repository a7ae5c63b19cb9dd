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
    .fragmentation_advice =
        "Its segments are expandable already, so no setting helps: keep lasting "
        "tensors from being made between passing ones.",
    .private_pool_advice =
        "Most of that is kept for CUDA graphs or memory pools: let them share one pool.",
};
