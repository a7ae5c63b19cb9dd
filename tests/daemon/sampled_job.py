"""A job for `gpumemctl run` that reports as an injector which could not start CUPTI."""

import os
import time

from wire import Connection, launch_totals

injector = Connection.to(os.environ["GPUMEM_SOCKET"]).introduce(run=os.environ["GPUMEM_RUN"])
for work, (name, totals) in enumerate({"step": (100, 4, 2_000_000), "rare": (7,)}.items(), 1):
    injector.report(definition={"id": work, "text": name})
    injector.report(definition={"id": work, "work": {"gpu": 1, "name": work}})
    injector.report(launches=launch_totals(work, *totals))
injector.report(status={"counts_launches": True, "cupti_problem": "none was found"})
injector.report(goodbye={"time_ns": time.monotonic_ns()})
injector.expect("welcome")
