"""PyTorch programs, healthy and otherwise. Tests find planted lines by their comments."""

import contextlib
import select
import sys
import tempfile

import torch
import torch.distributed
from talk import checkpoint, main
from torch import nn

MIB = 1 << 20
GIB = 1 << 30


class Trainer:
    def __init__(self, width=512, n_layers=2):
        layer = nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True, device="cuda")
        self.model = nn.TransformerEncoder(layer, n_layers, enable_nested_tensor=False)
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.batch = torch.randn(8, 128, width, device="cuda")

    def train(self, n_steps):
        for _ in range(n_steps):
            self.optimizer.zero_grad()
            loss = self.model(self.batch).square().mean()
            loss.backward()
            self.optimizer.step()
        torch.cuda.synchronize()


def take(size_bytes):
    return torch.empty(size_bytes, dtype=torch.uint8, device="cuda")  # takes


def memory_checkpoint():
    torch.cuda.synchronize()
    checkpoint(
        reserved=torch.cuda.memory_reserved(),
        peak_reserved=torch.cuda.max_memory_reserved(),
        allocated=torch.cuda.memory_allocated(),
        peak_allocated=torch.cuda.max_memory_allocated(),
    )


@contextlib.contextmanager
def process_group():
    with tempfile.TemporaryDirectory() as folder:
        torch.distributed.init_process_group(
            "nccl", f"file://{folder}/store", rank=0, world_size=1, device_id=torch.device("cuda:0")
        )
        torch.distributed.all_reduce(torch.ones(MIB, device="cuda"))
        yield
        torch.distributed.destroy_process_group()


def train():
    trainer = Trainer()
    trainer.train(3)
    spike = take(GIB)
    memory_checkpoint()
    del spike
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    trainer.train(1)
    memory_checkpoint()


def train_large():
    trainer = Trainer(width=4096, n_layers=7)  # 1.4 billion parameters, of 16 bytes under Adam.
    trainer.train(2)
    memory_checkpoint()


def train_distributed():
    with process_group():
        trainer = Trainer()
        trainer.train(2)
        memory_checkpoint()


def leak():
    trainer = Trainer()
    trainer.train(3)
    checkpoint()
    history = []
    while len(history) < 120 and not select.select([sys.stdin], [], [], 0.1)[0]:
        trainer.train(1)
        # Larger than any cached block. A smaller one takes those, and other lines grow the cache.
        history.append(torch.zeros(64 * MIB, dtype=torch.uint8, device="cuda"))  # leaks


def load_data():
    trainer = Trainer()
    trainer.train(1)  # So that the workers are forked from a traced process.
    loader = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(torch.randn(64, 16, 512)),
        batch_size=8,
        num_workers=2,
        pin_memory=True,
        timeout=30,
        multiprocessing_context="fork",
    )
    for _ in range(3):
        for (batch,) in loader:
            trainer.batch = batch.cuda(non_blocking=True)
            trainer.train(1)
    memory_checkpoint()


def capture_graph(n_replays):
    total = torch.zeros(MIB, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ones = torch.ones(16 * MIB, device="cuda")
        checkpoint()  # The test makes the injector query the driver in mid-capture.
        total += ones[:MIB]
        torch.cuda._sleep(1)  # Its spin_kernel runs nowhere else.
    for _ in range(int(n_replays)):
        graph.replay()
    assert total[0].item() == int(n_replays)
    memory_checkpoint()


def serve():
    """Replays a graph 100 times for each line of input, and says what came out."""
    model = Trainer().model.eval().requires_grad_(False)
    cache = take(300 * MIB)  # the server's cache
    token = torch.ones(1, 1, 512, device="cuda")
    model(token)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        answer = model(token)
    for _ in range(3):
        for _ in range(100):
            graph.replay()
            torch.cuda.synchronize()
        checkpoint(answer=answer.cpu().flatten().tolist(), reserved=torch.cuda.memory_reserved())
    return cache


def fill_gpu(spare_bytes):
    held = take(torch.cuda.mem_get_info()[0] - int(spare_bytes))
    checkpoint(held=held.numel())


def ask_too_much(size_bytes):
    held = take(256 * MIB)
    return held, take(int(size_bytes))


def recover():
    """The second request fits only after the allocator has given its cache back."""
    tenth = torch.cuda.mem_get_info()[0] // 10 // GIB * GIB
    take(6 * tenth)
    held = take(7 * tenth)
    checkpoint(requested=held.numel(), retries=torch.cuda.memory_stats()["num_alloc_retries"])


def showcase():
    """A little of everything that a report can show, in few enough records to commit."""
    with process_group():
        trainer = Trainer()
        history = []
        for _ in range(10):
            trainer.train(1)
            history.append(torch.zeros(32 * MIB, dtype=torch.uint8, device="cuda"))
            select.select([], [], [], 0.2)
        take(GIB)
        with contextlib.suppress(torch.OutOfMemoryError):
            take(16 * GIB)
        trainer.train(1)
        select.select([], [], [], 2.5)  # Long enough for NVML to read the steady state.


def train_in_regions(n_steps=5):
    """Marks its phases with NVTX. The history grows with each step."""
    region = torch.cuda.nvtx.range
    with region("model"):
        trainer = Trainer(width=2048, n_layers=4)
        batch = torch.randn(32, 512, 2048, device="cuda")
    history = []
    for _ in range(int(n_steps)):
        with region("forward"):
            output = trainer.model(batch)
            loss = output.square().mean()
            loss.item()
        # On this thread, since a range belongs to the thread that opened it.
        with region("backward"), torch.autograd.set_multithreading_enabled(False):
            loss.backward()
            torch.cuda.synchronize()
        with region("optimizer"):
            trainer.optimizer.step()
            trainer.optimizer.zero_grad()
        with region("history"):
            history.append(output.detach().repeat(2, 1, 1))


if __name__ == "__main__":
    main(
        train,
        train_large,
        train_distributed,
        leak,
        load_data,
        capture_graph,
        serve,
        fill_gpu,
        ask_too_much,
        recover,
        showcase,
        train_in_regions,
    )
