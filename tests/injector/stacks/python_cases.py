"""Runs one case inside the interpreter under test: python_cases.py PROBE CASE.

The interpreter's own frame objects say what is right.
"""

import _thread
import asyncio
import ctypes
import dataclasses
import functools
import gc
import sys
import threading
import types

probe = ctypes.CDLL(sys.argv[1])
probe.probe_describe.restype = ctypes.c_char_p
probe.probe_init()


def describe(stack):
    return [line.split("\t") for line in probe.probe_describe(stack).decode().splitlines()]


def python_frames(stack):
    return [(row[1], int(row[2]), row[3]) for row in describe(stack) if row[0] == "python"]


def own_frames():
    frame, frames = sys._getframe(1), []
    while frame:
        frames.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return frames


def check(*_):
    stack, expected = probe.probe_capture(), own_frames()
    assert python_frames(stack) == expected, (describe(stack), expected)
    assert ["truncated"] not in describe(stack)
    return stack


def in_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    assert results
    return results[0]


def recurse(depth, function):
    return recurse(depth - 1, function) if depth else function()


def kinds_of_call():
    class Layer:
        def __init__(self):
            check()

        @property
        def weight(self):
            return check()

    def generator():
        yield check()
        yield from (check() for _ in range(2))

    async def coroutine():
        await asyncio.sleep(0)
        check()

    # Often enough for the interpreter to specialize and inline the calls.
    for _ in range(100):
        assert Layer().weight
        assert [x for x in generator() if x]
    asyncio.run(coroutine())
    recurse(45, check)


def kinds_of_call_in_a_thread():
    in_thread(kinds_of_call)


def threads_that_share_code():
    """With no GIL each runs its own copy of the bytecode, from a list that new threads grow."""
    n_threads, stacks = 40, []
    all_alive = threading.Barrier(n_threads)

    def work():
        for _ in range(50):
            stack, expected = probe.probe_capture(), own_frames()
            stacks.append((stack, expected))
        all_alive.wait()

    threads = [threading.Thread(target=work) for _ in range(n_threads)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(stacks) == 50 * n_threads
    assert all(python_frames(stack) == expected for stack, expected in stacks)


def every_line_of_real_code():
    n_checks = 0

    def trace(frame, event, _):
        nonlocal n_checks
        if event == "line":
            n_checks += 1
            check()
        return trace if n_checks < 3000 else None

    sys.settrace(trace)
    for _ in range(3):
        dataclasses.make_dataclass("Point", ["x", "y"], order=True)(1, 2)
    sys.settrace(None)
    assert n_checks > 1000


def unusual_names():
    class Path(str):
        pass

    for name in ["größe", "模型", "𠀀"]:
        for file in [f"/{name}/x.py", Path(name)]:
            scope = {"check": check}
            exec(compile("\n" * 70000 + f"def {name}(): check()", file, "exec"), scope)
            scope[name]()

    code = compile("probe.probe_capture()", "/raw\udcff.py", "eval")
    assert python_frames(eval(code))[0] == ("/raw\ufffd.py", 1, "<module>")


def code_at_a_used_address():
    addresses = []
    for i in range(60):
        source = "def f():\n" + "\n" * (i % 5) + "    return check()"
        template = compile(source, f"file{i % 3}.py", "exec").co_consts[0]
        code = template.replace(co_name=f"name{i % 2}")
        addresses.append(id(code))
        types.FunctionType(code, globals())()
        del code
        gc.collect()
    assert len(set(addresses)) < len(addresses)


def order_among_native_frames():
    sample = ctypes.CDLL(sys.argv[1].replace("probe", "sample"))

    def outer(entry):
        return entry(ctypes.CFUNCTYPE(ctypes.c_uint32)(inner))

    def inner():
        return probe.probe_capture()

    for entry in (sample.sample_run, sample.sample_run_oddly):
        names = [row[-1] if row[0] == "python" else row[1] for row in describe(outer(entry))]
        first = {
            part: next(i for i, name in enumerate(names) if part in name)
            for part in ("_ctypes", "inner", "libstacks_sample", "outer", "<module>")
        }
        assert list(first.values()) == sorted(first.values()), names
        assert any("libc" in name for name in names[first["<module>"] :]), names


def deep_stacks():
    sample = ctypes.CDLL(sys.argv[1].replace("probe", "sample"))
    stack, expected = sample.sample_recurse(probe.probe_capture, 2000), own_frames()
    assert python_frames(stack) == expected
    assert describe(stack)[-1] == ["truncated"]

    def innermost():
        return probe.probe_capture(), own_frames()

    stack, expected = in_thread(lambda: recurse(600, innermost))
    assert python_frames(stack) == expected[:192]
    assert describe(stack)[-1] == ["truncated"]


def thread_without_python():
    libc = ctypes.CDLL(None)
    thread, result = ctypes.c_void_p(), ctypes.c_void_p()
    assert libc.pthread_create(ctypes.byref(thread), None, probe.probe_capture, None) == 0
    assert libc.pthread_join(thread, ctypes.byref(result)) == 0
    stack = result.value & 0xFFFFFFFF
    assert describe(stack)
    assert python_frames(stack) == []


def nothing_is_written():
    def measure():
        code = sys._getframe().f_code
        before = sys.getrefcount(code), sys.getrefcount(code.co_name)
        probe.probe_capture()
        assert (sys.getrefcount(code), sys.getrefcount(code.co_name)) == before

    measure()


def exit_while_threads_capture():
    started = threading.Semaphore(0)

    def spin():
        started.release()
        probe.probe_spin()

    for _ in range(3):
        _thread.start_new_thread(recurse, (150, spin))
        started.acquire()

    class Late:
        def __del__(self, capture=probe.probe_capture):
            capture()

    sys.late = Late()
    ctypes.pythonapi.Py_AtExit(probe.probe_capture)
    in_thread(functools.partial(recurse, 10, check))


globals()[sys.argv[2]]()
print("passed")
