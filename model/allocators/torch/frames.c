#include "model/allocators/torch/frames.h"

#include <string.h>

static bool is_model_code(const char *package)
{
    return gmd_starts_with(package, "torch/optim/") ||
           strcmp(package, "torch/nn/modules/loss.py") == 0 ||
           strcmp(package, "torch/nn/modules/transformer.py") == 0;
}

bool gmd_torch_find_owner(const struct gmd_code_origin *code, struct gmd_code_owner *out)
{
    const char *library = code->library ? code->library : "";

    if (gmd_starts_with(library, "libc10_cuda.")) {
        /* With this backend PyTorch keeps no cache of its own: each allocation is a tensor. */
        bool is_async = code->function && strstr(code->function, "::CudaMallocAsync::");
        *out = (struct gmd_code_owner){GMD_CODE_ALLOCATOR, GMD_TORCH_ALLOCATOR, !is_async};
    } else if (gmd_starts_with(library, "libc10.")) {
        *out = (struct gmd_code_owner){GMD_CODE_ALLOCATOR, "PyTorch", false};
    } else if (code->package && is_model_code(code->package)) {
        *out = (struct gmd_code_owner){GMD_CODE_MODEL, "PyTorch", false};
    } else if (gmd_starts_with(library, "libtorch") ||
               (code->package && gmd_starts_with(code->package, "torch/"))) {
        *out = (struct gmd_code_owner){GMD_CODE_FRAMEWORK, "PyTorch", false};
    } else if (code->script && !code->package &&
               (gmd_starts_with(code->script, "<eval_with_key>") ||
                strstr(code->script, "/torchinductor_"))) {
        *out = (struct gmd_code_owner){.rank = GMD_CODE_FRAMEWORK};
    } else {
        return false;
    }
    return true;
}

bool gmd_torch_is_backward_step(const char *function)
{
    return gmd_starts_with(function, "torch::autograd::") &&
           (strstr(function, "::apply(") || strstr(function, "::InputBuffer::add("));
}
