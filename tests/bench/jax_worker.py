"""jax_worker.py SOCKET: does for a JAX training step what bench-driver does."""

import sys
import time

import jax
import jax.numpy as jnp
from worker_socket import answer, connect, requests

WIDTH, N_LAYERS = 2048, 4


def loss(layers, data):
    for weights in layers:
        data = jnp.tanh(data @ weights)
    return jnp.mean(data**2)


@jax.jit
def step(layers, data):
    return jax.tree.map(lambda w, g: w - 0.01 * g, layers, jax.grad(loss)(layers, data))


def serve(path):
    data = jnp.ones((WIDTH, WIDTH))
    layers = jax.block_until_ready(step([jnp.eye(WIDTH) for _ in range(N_LAYERS)], data))
    with connect(path) as connection:
        for _, count in requests(connection):
            start = time.perf_counter()
            for _ in range(int(count)):
                layers = step(layers, data)
            jax.block_until_ready(layers)
            answer(connection, us=(time.perf_counter() - start) * 1e6 / int(count))


if __name__ == "__main__":
    serve(sys.argv[1])
