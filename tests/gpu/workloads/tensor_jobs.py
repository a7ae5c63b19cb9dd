"""Programs for the view inside PyTorch's cache. Most only allocate, so the fake PyTorch runs them.

Tests find planted lines by their comments.
"""

import collections
import contextlib
import ctypes
import os
import select
import signal
import sys
import threading
import time

import torch
from talk import checkpoint, main

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30
BYTES = {"dtype": torch.uint8, "device": "cuda"}
KEPT_TO_THE_END = []


def figures(**more):
    checkpoint(
        allocated=torch.cuda.memory_allocated(),
        peak=torch.cuda.max_memory_allocated(),
        reserved=torch.cuda.memory_reserved(),
        **more,
    )


def is_told_to_go_on(seconds=0):
    return select.select([sys.stdin], [], [], seconds)[0] and sys.stdin.readline() is not None


def hold():
    weights = torch.empty(96 * MIB, **BYTES)  # weights
    pieces = [torch.empty(3 * MIB, **BYTES) for _ in range(30)]  # pieces
    torch.empty(GIB, **BYTES)
    del pieces[::2]
    figures()
    torch.cuda.empty_cache()
    figures()
    torch.empty(2 * GIB, **BYTES)
    peak = torch.cuda.max_memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    figures(earlier_peak=peak)
    return weights


def answer(results):
    hidden = torch.empty(200 * MIB, **BYTES)
    scores = torch.empty(120 * MIB, **BYTES)
    time.sleep(0.002)
    del hidden, scores
    results.append(torch.empty(64 * KIB, **BYTES))  # leaks


def serve(n_kept="all", seconds=None):
    """Until it is told to stop, and then it frees everything; or for a time, and it does not."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without.
    weights = torch.empty(GIB, **BYTES)
    results = collections.deque(maxlen=None if n_kept == "all" else int(n_kept))
    end = time.monotonic() + float(seconds or "inf")
    print("checkpoint {}", flush=True)
    while time.monotonic() < end and (seconds or not is_told_to_go_on()):
        answer(results)
        time.sleep(0.005)
    if seconds:
        KEPT_TO_THE_END.extend([weights, results])


def run_out(size_bytes):
    try:
        torch.empty(size_bytes, **BYTES)  # fails
    except torch.OutOfMemoryError:
        figures(asked=size_bytes)
    else:
        sys.exit(f"{size_bytes} bytes were to be had")


@contextlib.contextmanager
def memory_outside(size_bytes):
    driver, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
    assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size_bytes)) == 0
    yield
    assert driver.cuMemFree_v2(address) == 0


def leak_outside():
    weights = torch.empty(MIB, **BYTES)
    print("checkpoint {}", flush=True)
    with contextlib.ExitStack() as held:
        while not is_told_to_go_on(0.02):
            held.enter_context(memory_outside(2 * MIB))
    return weights


def run_out_four_ways():
    """The test takes nine tenths of the GPU before the first failure, and gives them back after."""
    small = torch.empty(MIB, **BYTES)
    tenth = torch.cuda.mem_get_info()[0] // 10
    checkpoint(tenth=tenth)
    run_out(2 * tenth)

    with memory_outside(9 * tenth):
        run_out(2 * tenth + 100 * MIB)

    model = torch.empty(8 * tenth, **BYTES)  # model
    run_out(3 * tenth)

    # Four to a segment or page, of which one stays.
    n_pieces = (torch.cuda.mem_get_info()[0] - 512 * MIB) // (5 * MIB)
    pieces = [torch.empty(5 * MIB, **BYTES) for _ in range(n_pieces)][::4]
    run_out(2 * GIB)
    return small, model, pieces


def pin_segments():
    """Each lasting tensor takes over half of the segment that a passing one has left."""
    torch.cuda.set_per_process_memory_fraction(4 * GIB / torch.cuda.mem_get_info()[1])
    kept = []
    for _ in range(9):
        torch.empty(400 * MIB, **BYTES)
        kept.append(torch.empty(220 * MIB, **BYTES))
    with contextlib.suppress(torch.OutOfMemoryError):
        kept.append(torch.empty(GIB, **BYTES))
    figures(has_run_out=len(kept) == 9)


def exceed_fraction():
    torch.cuda.set_per_process_memory_fraction(GIB / torch.cuda.mem_get_info()[1])
    return exceed(600)


def exceed(more_mib):
    kept = torch.empty(700 * MIB, **BYTES)
    run_out(int(more_mib) * MIB)
    return kept


def record_history():
    torch.cuda.memory._record_memory_history(stacks="python")
    kept = [torch.empty(MIB, **BYTES) for _ in range(3)]
    trace = torch.cuda.memory._snapshot()["device_traces"][0]
    figures(n_recorded=sum(entry["action"] == "alloc" for entry in trace))
    return kept


def peak_on_small_tensors():
    large = torch.empty(MIB, **BYTES)  # large
    small = [torch.empty(KIB * n, **BYTES) for n in range(1, 101)]  # small
    del small[1:]
    figures()
    return large


def ask_for_less_than_a_block():
    """Each takes a segment of 12 MiB, whose last megabyte is too little to split off."""
    torch.empty(512, **BYTES)
    kept = [torch.empty(11 * MIB, **BYTES) for _ in range(4)]  # asks
    del kept[0]
    figures()


def sleep_in_a_pool(library):
    """As vLLM does. The tensors stay allocated while their memory is given back."""
    allocator = torch.cuda.memory.CUDAPluggableAllocator(library, "pool_allocate", "pool_free")
    KEPT_TO_THE_END.extend([allocator, pool := torch.cuda.MemPool(allocator.allocator())])
    awake = torch.empty(40 * MIB, **BYTES)
    with torch.cuda.use_mem_pool(pool):
        asleep = [torch.empty(size, **BYTES) for size in (100 * MIB, 4 * KIB)]
        torch.empty(60 * MIB, **BYTES)
    figures()
    ctypes.CDLL(library).pool_sleep()
    more = torch.empty(20 * MIB, **BYTES)
    figures()
    ctypes.CDLL(library).pool_wake()
    figures()
    return awake, asleep, more


def hold_a_graph():
    kept, graph = torch.empty(20 * MIB, **BYTES), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        torch.empty(GIB, **BYTES)
    torch.cuda.empty_cache()
    figures()
    run_out(1500 * MIB)
    graph.reset()
    figures()
    return kept


def start_on_a_thread():
    torch.cuda.is_available()
    thread = threading.Thread(target=hold)
    thread.start()
    thread.join()


def fork_and_leave():
    def idle():
        while True:
            time.sleep(0.001)

    kept = torch.empty(MIB, **BYTES)
    modules = set(sys.modules)
    threading.Thread(target=idle, daemon=True).start()
    for _ in range(5):
        if (child := os.fork()) == 0:
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    checkpoint()
    figures(threads=len(threading.enumerate()), modules=sorted(set(sys.modules) - modules))
    more = torch.empty(5 * GIB, **BYTES)
    del kept, more
    sys.exit(3)


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")


def replace_tensors(n_tensors):
    recent = collections.deque(maxlen=200)
    sizes = []
    for _ in range(11):
        for i in range(int(n_tensors) // 10):
            recent.append(torch.empty(KIB << i % 8, **BYTES))
        sizes.append(resident_bytes())
    figures(resident=sizes)


def train_and_capture():
    """Needs a real GPU."""
    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512, device="cuda") for _ in range(4)))
    optimizer = torch.optim.Adam(model.parameters())
    batch = torch.randn(64, 512, device="cuda")
    for _ in range(3):
        model(batch).square().mean().backward()
        optimizer.step()
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        expected = model(batch)
        with torch.cuda.graph(graph):
            result = model(batch)
            checkpoint()
    graph.replay()
    assert torch.allclose(result, expected)
    figures()


if __name__ == "__main__":
    main(
        hold,
        serve,
        leak_outside,
        run_out_four_ways,
        pin_segments,
        exceed_fraction,
        exceed,
        record_history,
        peak_on_small_tensors,
        ask_for_less_than_a_block,
        sleep_in_a_pool,
        hold_a_graph,
        start_on_a_thread,
        fork_and_leave,
        replace_tensors,
        train_and_capture,
    )
