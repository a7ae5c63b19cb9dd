"""Frameworks that run into a memory limit."""

from talk import checkpoint, main

MIB = 1 << 20
STEPS_MAX = 100  # So that a limit that does not work fills no GPU.


def pytorch_fill():
    import torch

    def take(size_bytes):
        return torch.empty(size_bytes, dtype=torch.uint8, device="cuda")

    # This loads code, which only NVML shows.
    weights = torch.ones(1024, 1024, device="cuda")
    assert (weights @ weights).sum().item() == 1024**3

    held = []
    n_errors = 0
    for step in (256 * MIB, 32 * MIB):
        try:
            while len(held) < STEPS_MAX:
                held.append(take(step))
        except torch.OutOfMemoryError:
            n_errors += 1
    torch.cuda.synchronize()
    held_bytes = sum(map(len, held))
    free, total = torch.cuda.mem_get_info()
    device = torch.cuda.get_device_properties(0).total_memory
    checkpoint(held=held_bytes, n_errors=n_errors, free=free, total=total, device=device)

    # The pieces are now cached, and one large tensor fits only once they have gone back.
    held.clear()
    torch.cuda.synchronize()
    large = take(held_bytes - 256 * MIB)
    checkpoint(held=len(large), product=(weights @ weights).sum().item())


def pytorch_steps():
    """With no cache, its peak is a moment of the backward pass."""
    import torch

    layers = [torch.nn.Linear(8192, 8192, device="cuda") for _ in range(6)]
    model = torch.nn.Sequential(*layers)
    batch = torch.ones(8192, 8192, device="cuda")
    for _ in range(2):
        model(batch).square().mean().backward()
    torch.cuda.synchronize()


def jax_preallocate():
    import jax
    import jax.numpy as jnp

    total = float(jnp.ones(MIB).sum())
    stats = jax.devices("gpu")[0].memory_stats()
    checkpoint(pool=stats["pool_bytes"], allowed=stats["bytes_limit"], total=total)


if __name__ == "__main__":
    main(pytorch_fill, pytorch_steps, jax_preallocate)
