"""The runs and figures of a sweep, in a program of their own. Run as a module, it takes jobs as lines of JSON."""

import gc
import json
import os
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from mixedstate._base.errors import InputError
lazy from mixedstate.experiments.run.folder import Run
lazy from mixedstate.experiments.run.pipeline import execute
lazy from mixedstate.experiments.run.plan import Plan, plan_run
lazy from mixedstate.experiments.settings import Settings
lazy from mixedstate.experiments.sweep.folder import ERROR
lazy from mixedstate.experiments.sweep.pictures import drawings_in
lazy from mixedstate.networks.devices import choose_device


def attempt(job: dict[str, Any], plan: Plan | None = None) -> None:
    """Finish the run that has been begun in job["path"], or leave the reason why not in its error.txt.

    That of a user's module needs its `plan`, since a folder holds no code.
    """
    path = Path(job["path"])
    try:
        if plan is None:
            device = choose_device(job["settings"]["device"], job.get("worker"))
            settings, folder = Settings(**job["settings"] | {"device": str(device)}), Run(path)
            plan = plan_run(folder.process, settings, sites=folder.spec.sites, probe_for=folder.record.get("probe_for"))
        execute(plan, path, progress=False)
    except Exception as error:
        plain = isinstance(error, InputError | OSError)
        with suppress(OSError):  # the disk may be what failed
            (path / ERROR).write_text(str(error) if plain else f"{error!r}\n{traceback.format_exc()}")


def serve() -> None:
    gc.set_threshold(100_000)  # the libraries make some 500,000 objects that collection would only walk over
    jobs: SimpleQueue[str] = SimpleQueue()
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    # Loading numpy or scipy inspects standard input, which on Windows waits for any thread that is reading it.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever libraries print must not pass for a reply

    def listen() -> None:
        for line in requests:
            jobs.put(line)
        os._exit(0)  # the sweep has ended or been killed; a run can stop at any moment without harm

    threading.Thread(target=listen, daemon=True).start()
    while True:
        if "figure" in (job := json.loads(jobs.get())):
            with suppress(Exception):  # the sweep then draws it, and reports the fault
                drawings_in(job["path"])[job["figure"]].save()
        else:
            attempt(job)
        print(file=replies, flush=True)


if __name__ == "__main__":
    serve()
