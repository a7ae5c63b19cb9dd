#include "injector/allocators/torch/roles.h"

#include <pthread.h>
#include <string.h>

#include "common/common.h"
#include "injector/allocators/torch/parameters.h"
#include "injector/stacks/memo.h"
#include "injector/stacks/stacks.h"

enum phase {
    UNKNOWN = 1,
    LOADING,
    FORWARD,
    BACKWARD,
    ACCUMULATING,
    MAKING_STATE,
    OWN_STEP,   /* Of one of PyTorch's optimizers, which make their state elsewhere. */
    OTHER_STEP, /* Of one that may make its state anywhere. */
};

#define USE(now, if_kept)                                                                          \
    {                                                                                              \
        .role = GMD__ROLE__ROLE_##now, .role_if_kept = GMD__ROLE__ROLE_##if_kept                   \
    }
static const struct gmd_tensor_use uses[] = {
    [UNKNOWN] = USE(OTHER, OTHER),
    [LOADING] = USE(WEIGHTS, WEIGHTS),
    [FORWARD] = USE(ACTIVATIONS, ACTIVATIONS),
    [BACKWARD] = USE(TEMPORARIES, OTHER),
    [ACCUMULATING] = USE(GRADIENTS, GRADIENTS),
    [MAKING_STATE] = USE(OPTIMIZER, OPTIMIZER),
    [OWN_STEP] = USE(TEMPORARIES, OPTIMIZER),
    [OTHER_STEP] = USE(OTHER, OPTIMIZER),
};

/* The innermost frame that has a row decides. NULL is any function, and "" any file. */
static const struct {
    const char *function;
    const char *file; /* A part of its path. */
    enum phase phase;
} python_rules[] = {
    {"_apply", "/torch/nn/modules/module.py", LOADING},
    {"materialize", "/torch/nn/parameter.py", LOADING},
    {"_call_impl", "/torch/nn/modules/module.py", FORWARD},
    {NULL, "/torch/nn/functional.py", FORWARD},
    {"forward", "/torch/_functorch/_aot_autograd/", FORWARD},
    {"_engine_run_backward", "/torch/autograd/", BACKWARD},
    {"_init_group", "/torch/optim/", MAKING_STATE},
    {"__init__", "/torch/optim/", MAKING_STATE},
    {"load_state_dict", "/torch/optim/optimizer.py", MAKING_STATE},
    {"wrapper", "/torch/optim/optimizer.py", OTHER_STEP},
    {"_use_grad", "/torch/optim/optimizer.py", OTHER_STEP},
    {NULL, "/torch/optim/sgd.py", OTHER_STEP},
    {NULL, "/torch/optim/lbfgs.py", OTHER_STEP},
    {NULL, "/torch/optim/swa_utils.py", UNKNOWN},
    {"wrapper", "/torch/optim/lr_scheduler.py", OTHER_STEP},
    {NULL, "/torch/optim/", OWN_STEP},
    /* A step may run the whole forward and backward pass, as Lightning's does. */
    {"closure", "", UNKNOWN},
    {"_wrap_closure", "", UNKNOWN},
    /* DDP's buckets, and the compiler's trials, are made inside a forward pass. */
    {"_pre_forward", "/torch/nn/parallel/distributed.py", UNKNOWN},
    {NULL, "/torch/_dynamo/convert_frame.py", UNKNOWN},
    {NULL, "/torch/_inductor/runtime/", UNKNOWN},
};

/* The first row with a frame on the stack decides. The last two give way to Python's frames. */
static const struct {
    const char *symbol;
    enum phase phase;
} native_rules[] = {
    /* cuBLAS's workspaces are made by whichever line first needs them. */
    {"_ZN2at4cuda24getCurrentCUDABlasHandleEv", UNKNOWN},
    {"_ZN2at4cuda24getCurrentCUDABlasHandleEb", UNKNOWN},
    {"_ZN2at4cuda37getCurrentCUDABlasHandleWithWorkspaceEv", UNKNOWN},
    {"_ZN2at4cuda22getCUDABlasLtWorkspaceEv", UNKNOWN},
    {"_ZN2at4cuda22getCUDABlasLtWorkspaceEm", UNKNOWN},
    {GMD_ACCUMULATE_GRAD, ACCUMULATING},
    {"_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_"
     "11InputBufferERKS2_INS0_10ReadyQueueEE",
     BACKWARD},
};
#define N_NATIVE_RULES GMD_COUNT(native_rules)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gmd_address_range native_functions[N_NATIVE_RULES];
static struct gmd_memo phases;
static _Thread_local bool is_in_step;

void gmd_roles_note_library(const struct gmd_image *image)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < N_NATIVE_RULES; i++)
        if (!native_functions[i].start)
            native_functions[i] = gmd_image_symbol(image, native_rules[i].symbol);
    pthread_mutex_unlock(&lock);
    gmd_parameters_redirect(image);
}

static int match_frame(const char *function, const char *file)
{
    for (size_t i = 0; i < GMD_COUNT(python_rules); i++)
        if ((!python_rules[i].function || strcmp(function, python_rules[i].function) == 0) &&
            strstr(file, python_rules[i].file))
            return python_rules[i].phase;
    return 0;
}

/* Only the innermost frame is looked at. */
static int is_hook(const char *function, const char *file)
{
    return match_frame(function, file) == BACKWARD ? -1 : 1;
}

__attribute__((noinline, cold)) static enum phase read_phase(void)
{
    struct gmd_address_range functions[N_NATIVE_RULES];

    pthread_mutex_lock(&lock);
    memcpy(functions, native_functions, sizeof(functions));
    pthread_mutex_unlock(&lock);

    unsigned found = gmd_stacks_find_native(functions, N_NATIVE_RULES);
    enum phase phase = found ? native_rules[__builtin_ctz(found)].phase : UNKNOWN;
    if (!found || phase == BACKWARD) {
        int by_python = gmd_stacks_find_python(match_frame);
        phase = by_python ? (enum phase)by_python : phase;
    } else if (phase == ACCUMULATING && gmd_stacks_find_python(is_hook) == 1) {
        /* A leaf's hook runs inside that step, and may be a whole step of an optimizer. */
        int by_python = gmd_stacks_find_python(match_frame);
        phase = by_python && by_python != BACKWARD ? (enum phase)by_python : UNKNOWN;
    }
    /* Without the means to pick out the gradients, the rest cannot be called temporaries. */
    return phase == BACKWARD && !gmd_parameters_see_gradients() ? UNKNOWN : phase;
}

struct gmd_tensor_use gmd_roles_find(uint32_t stack, bool *ends_step)
{
    /* A line's native calls are not in its stack, but each reaches another depth. */
    uint64_t depth = (uintptr_t)pthread_self() - (uintptr_t)__builtin_frame_address(0);
    uint64_t key = gmd_memo_mix(stack, depth << 20) | 1;
    enum phase phase = stack ? (enum phase)gmd_memo_find(&phases, key) : UNKNOWN;

    if (phase == 0) {
        phase = read_phase();
        gmd_memo_put(&phases, key, phase);
    }
    *ends_step = is_in_step && phase < MAKING_STATE;
    is_in_step = phase >= MAKING_STATE;
    return uses[phase];
}
