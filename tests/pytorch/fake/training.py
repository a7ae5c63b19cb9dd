"""A training loop on the fake PyTorch, whose frames and native calls are those of a real one.

Each kind of tensor has a size of its own, so that a test can tell what a role's bytes are made of.
"""

import functools
import sys
import threading
import time

import torch
from talk import checkpoint
from torch.native import Action, library

MIB = 1 << 20
WEIGHT, BUFFER, FROZEN, WORKSPACE, INPUT = (n * MIB for n in (100, 12, 14, 32, 16))
ACTIVATION, SCRATCH, SMALL = 300 * MIB, 50 * MIB, 4096


def inside(file, function, action):
    """Calls the action from a frame with those names."""
    scope = {}
    exec(compile(f"def {function}(action): return action()", f"/lib/{file}", "exec"), scope)
    return scope[function](action)


def parameter(tensor, file="torch/nn/parameter.py"):
    mark = functools.partial(library.binding_set_requires_grad, tensor.impl)
    inside(file, "__new__", mark)
    return tensor


def forward(kept):
    if "workspace" not in kept:
        library.binding_get_blas_handle(
            Action(lambda: kept.update(workspace=torch.empty(WORKSPACE)))
        )
    return torch.empty(ACTIVATION)


def backward(gradients):
    def step():
        made = [torch.empty(WEIGHT), torch.empty(SMALL)]
        torch.empty(SCRATCH)  # The peak comes before either is known to be a gradient.
        is_first = not gradients
        if is_first:
            gradients.extend(made)
        while made:
            library.library_accumulate(made[-1].impl, is_first, Action(lambda: made.pop() and None))

    thread = threading.Thread(target=library.binding_evaluate, args=[Action(step)])
    thread.start()
    thread.join()


def update(kept, file):
    def make_state():
        kept.setdefault("state", None) or kept.update(state=torch.empty(2 * WEIGHT))

    inside(file, "_init_group" if "adam" in file else "step", make_state)
    inside(file, "step", lambda: torch.empty(SCRATCH))


def train(optimizer_file, n_passes):
    kept = {"buffer": inside("torch/nn/modules/module.py", "_apply", lambda: torch.empty(BUFFER))}
    kept["weights"] = [parameter(torch.empty(size)) for size in (WEIGHT, FROZEN, SMALL)]
    kept["input"] = torch.empty(INPUT)
    library.binding_set_requires_grad(kept["input"].impl)
    for _ in range(3):
        gradients = []
        for _ in range(int(n_passes)):
            output = inside("torch/nn/modules/module.py", "_call_impl", lambda: forward(kept))
            backward(gradients)
            del output
        inside("torch/optim/optimizer.py", "wrapper", lambda: update(kept, optimizer_file))
    checkpoint(peak=torch.cuda.max_memory_allocated())


def lookalikes():
    """Tensors that pass through the calls by which weights and gradients are known."""
    kept = [parameter(torch.empty(2 * MIB), "images.py"), torch.empty(4 * MIB)]
    library.library_accumulate(kept[-1].impl, False, Action(lambda: None))
    gradient = [torch.empty(32 * MIB)]

    def hook():
        gradient.clear()  # The state takes its address.
        kept.append(inside("torch/optim/adam.py", "_init_group", lambda: torch.empty(32 * MIB)))
        kept.append(torch.empty(8 * MIB))

    library.library_accumulate(gradient[0].impl, True, Action(hook))
    checkpoint()


def leak_small_tensors():
    """One has a role from the start, and one gets it later."""
    kept = [parameter(torch.empty(WEIGHT))]
    print("checkpoint {}", flush=True)
    while True:
        kept.append(inside("torch/nn/modules/module.py", "_call_impl", lambda: torch.empty(SMALL)))
        kept.append(parameter(torch.empty(SMALL)))
        time.sleep(0.02)


if __name__ == "__main__":
    if sys.argv[1:] == ["leak"]:
        leak_small_tensors()
    train(*sys.argv[1:]) if sys.argv[1:] else lookalikes()
