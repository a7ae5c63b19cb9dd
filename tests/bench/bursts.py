"""Times bursts of work in many processes that are alive together and take turns."""

import random
import time

from plan import is_judged
from session import in_parallel

MAX_PROCESSES = 56  # Each has a context of over 0.5 GiB.
MAX_WORKLOAD_GIB = 36


def batches(rounds, max_processes):
    """Splits {round: variants} into such dicts, each with as many whole rounds as fit."""
    batch = {}
    for index, variants in rounds.items():
        if batch and sum(map(len, batch.values())) + len(variants) > max_processes:
            yield batch
            batch = {}
        batch[index] = variants
    if batch:
        yield batch


def slots(rounds):
    return [(index, variant) for index, variants in rounds.items() for variant in variants]


class Turns:
    """Runs the benchmarks of one program. A process serves each one that has its round."""

    def __init__(self, session, program):
        self.session = session
        self.program = program
        self.workers = {}  # By round and variant's name.
        self.cannot_start = set()  # The same keys.
        self.order = random.Random(0)  # So that no variant always runs in another's wake.

    def rounds(self, benchmark):
        def n_rounds(variant):
            is_main = is_judged(benchmark.name, variant)
            usual = benchmark.n_rounds if is_main else self.program.n_side_rounds
            return self.session.options.rounds or usual

        variants = self.session.variants(benchmark.variants)
        n_most = max(map(n_rounds, variants), default=0)
        return {i: [v for v in variants if i < n_rounds(v)] for i in range(n_most)}

    def run(self, benchmarks):
        plans = [(benchmark, self.rounds(benchmark)) for benchmark in benchmarks]
        while plans:
            benchmark, rounds = plans.pop(0)
            start = time.monotonic()
            for batch in batches(rounds, MAX_PROCESSES):
                self.keep_only(slots(batch), [s for _, later in plans for s in slots(later)])
                self.start(benchmark, slots(batch))
                n_together = MAX_WORKLOAD_GIB / (benchmark.gpu_gib or 0.1)
                for part in batches(batch, n_together):
                    self.measure(benchmark, part)
            print(f"{benchmark.name} took {time.monotonic() - start:.0f} s.")
            self.session.results.print_figure(benchmark.name)
        self.keep_only([], [])

    def keep_only(self, now, later):
        """Stops the workers that are not needed again, and those that there is no room for."""
        needed = dict.fromkeys((index, variant.name) for index, variant in now)
        for index, variant in later:
            if len(needed) < MAX_PROCESSES and (index, variant.name) in self.workers:
                needed[index, variant.name] = None
        self.session.stop([self.workers.pop(key) for key in self.workers.keys() - needed.keys()])

    def start(self, benchmark, wanted):
        new = []
        # Those that cannot be forked take longest, so they go first.
        for index, variant in sorted(wanted, key=lambda slot: not slot[1].prefix):
            key = (index, variant.name)
            if key not in self.workers and key not in self.cannot_start:
                with self.session.attempt(benchmark.name, variant):
                    self.workers[key] = self.session.start(self.program, variant)
                    new.append(key)
        self.each(benchmark, new, lambda key, worker: worker.wait_ready(), in_parallel)
        self.cannot_start |= set(new) - self.workers.keys()

    def each(self, benchmark, keys, action, mapping=map):
        """A worker that fails is dropped, and the next benchmark starts another."""

        def attempt(key):
            worker = self.workers[key]
            with self.session.attempt(benchmark.name, worker.variant):
                action(key, worker)
                return None
            return key

        failed = filter(None, mapping(attempt, [key for key in keys if key in self.workers]))
        self.session.stop([self.workers.pop(key) for key in failed])

    def measure(self, benchmark, rounds):
        session, name = self.session, benchmark.name
        count = session.scaled(benchmark.count)
        samples = {(index, variant.name): [] for index, variant in slots(rounds)}

        def burst(key, worker):
            if benchmark.lead_in:
                worker.ask(name, session.scaled(benchmark.lead_in))
            samples[key].append(worker.ask(name, count)["us"])

        def finish(key, worker):
            session.check_traced(name, worker)
            if self.program.is_torch:
                worker.ask("release", 0)

        self.each(benchmark, samples, lambda key, worker: worker.ask(name, count), in_parallel)
        for index, variants in rounds.items():
            keys = [(index, variant.name) for variant in variants]
            for _ in range(benchmark.n_bursts):
                self.each(benchmark, self.order.sample(keys, len(keys)), burst)
        self.each(benchmark, samples, finish, in_parallel)
        for (index, variant), values in samples.items():
            if (index, variant) in self.workers:
                session.results.add(name, "us", variant, index, values)
