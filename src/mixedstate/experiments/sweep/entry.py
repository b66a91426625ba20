"""Many runs from one grid."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mixedstate._base.errors import InputError
from mixedstate.experiments.folders import is_vacant, locked, slug
from mixedstate.experiments.run.folder import REPORT, RESULTS, Run
from mixedstate.experiments.run.plan import Plan
from mixedstate.experiments.run.progress import progress_bar
from mixedstate.experiments.sweep.folder import ERROR, MANIFEST, Sweep
from mixedstate.experiments.sweep.grid import Grid, expand, read_grid
from mixedstate.experiments.sweep.pool import Workers, count_workers
from mixedstate.experiments.sweep.report import draw_sweep
from mixedstate.experiments.sweep.slurm import check_slurm, run_on_slurm
from mixedstate.experiments.sweep.worker import attempt
from mixedstate.networks.architectures.table import ARCHITECTURES
from mixedstate.results.files import read_json, write_json
lazy from mixedstate.experiments.probe.entry import probe


def sweep(
    grid: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    workers: int | None = None,
    slurm: bool = False,
    progress: bool = True,
) -> Sweep:
    """Make every run of a grid, then its CSV, figures and page. Finished runs are kept, and others resume.

    A run that fails does not stop the rest: look at `failures` on the result.

    Args:
        grid: A TOML file, or a dict like one. Each setting, and `process`, has a value or a list of them. In a
            dict, `network` may hold your own modules, or a dict of them by name.
        out: The folder. The default is runs/ and the file's name.
        workers: How many runs share this machine. The default is one for each core, or four for each GPU.
        slurm: Submit a job array instead, with the grid's [slurm] options, and wait for it.
        progress: Whether to show a progress bar.

    Returns:
        The sweep folder, with its `runs`, `rows` and `failures`.

    Raises:
        InputError: The grid has a fault, or the folder holds something else.

    Example:
        print(ms.sweep({"process": "mess3", "width": [4, 8], "layers": 1, "context": 4, "steps": 20}))
    """
    if isinstance(grid, Mapping):
        expanded, name = expand(grid, Path()), "sweep"
    else:
        file = Path(grid).expanduser()
        expanded, name = expand(read_grid(file), file.parent), slug(file.stem)
    return carry_out(expanded, Path(out or Path("runs", name)).expanduser(), workers, slurm, progress)


def _claim(grid: Grid, path: Path) -> None:
    """Refuse a folder whose contents this sweep would hide or contradict."""
    stored, asked = {}, {row["run"]: row["settings"] for row in grid.rows}
    if (path / MANIFEST).exists():
        stored = {row["run"]: row["settings"] for row in read_json(path / MANIFEST)["runs"]}
        for name in stored:
            if name not in asked and Run(path / name).finished:
                raise InputError(
                    f"{path} holds a sweep with runs that this one lacks, such as {name}. Add them to "
                    "the grid, or choose another folder; nothing was changed."
                )
    elif not is_vacant(path):
        raise InputError(f"{path} holds files that are not a sweep. Choose another folder; nothing was changed.")
    for name, plan in grid.plans.items():
        Run(path / name).needs_work(plan)
    for name in grid.probes:
        if Run(path / name).finished and stored.get(name) != asked[name]:
            raise InputError(f"{path} probed another model or length. Choose another folder; nothing was changed.")


def carry_out(grid: Grid, path: Path, workers: int | None, slurm: bool, progress: bool) -> Sweep:
    own = {
        name: plan for name, plan in grid.plans.items() if plan.template or any(map(callable, plan.targets.values()))
    }
    if slurm and own:
        raise InputError("Your own code cannot be sent to Slurm. Sweep it without slurm, inside a job of your own.")
    if slurm:
        check_slurm(path)
    else:
        workers = count_workers(grid.devices, workers)
    _claim(grid, path)

    def unfinished(names: Iterable[str] = grid.plans) -> list[str]:
        return [name for name in names if not all((path / name / file).exists() for file in (RESULTS, REPORT))]

    def pending() -> list[dict[str, Any]]:
        jobs = []
        for name in sorted(unfinished(), key=lambda name: _effort(grid.plans[name])):
            plan, folder = grid.plans[name], path / name
            folder.mkdir(exist_ok=True)
            Run(folder).begin(plan.process, plan.identity)
            (folder / ERROR).unlink(missing_ok=True)
            jobs.append({"path": str(folder.resolve()), "settings": plan.settings.model_dump()})
        return jobs

    with locked(path), progress_bar(progress) as bar, Workers(1 if slurm else workers or 1) as pool:
        write_json(path / MANIFEST, {"runs": grid.rows} | ({"paper": grid.paper} if grid.paper else {}))
        task = bar.add_task("sweep", total=len(grid.rows), note="")

        def tick() -> None:
            done = len(grid.rows) - len(unfinished([*grid.plans, *grid.probes]))
            bar.update(task, completed=done, note=f"{done} of {len(grid.rows)} runs")

        tick()
        if slurm:
            run_on_slurm(pending, grid.slurm, path / "slurm", tick)
        elif jobs := pending():
            if shared := [job for job in jobs if Path(job["path"]).name not in own]:
                pool.run(shared, tick)
            for job in jobs:  # a module's code is only in this program
                if plan := own.get(Path(job["path"]).name):
                    attempt(job, plan)
                    tick()
        for name in unfinished(grid.probes):  # one at a time, since a language model uses every core
            if (run := Run(path / name)).finished:
                run.draw()
            else:
                probe(**grid.probes[name], out=run.path, progress=False)
            tick()
        bar.update(task, description="drawing")
        done = Sweep(path)
        draw_sweep(done, pool.help_with)
    return done


def _effort(plan: Plan) -> tuple[int, ...]:
    """Long runs go first, so that no worker is left with one at the end."""
    if plan.template:
        return ()
    settings = plan.settings
    size = settings.width**2 * settings.layers * (settings.steps or 1000)
    return -size * ARCHITECTURES[plan.spec.name].matrices, -len(plan.process.symbols)
