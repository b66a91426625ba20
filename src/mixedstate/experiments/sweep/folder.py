"""A sweep folder: its runs, its failures, and its results as rows and tables."""

from collections import ChainMap, Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mixedstate.experiments.papers.claims import claims_table
from mixedstate.experiments.run.folder import REPORT, RESULTS, Run
from mixedstate.pages import tables
from mixedstate.probes.intervals import geometric_interval
from mixedstate.results.files import read_json
lazy from mixedstate.experiments.papers.paper import Paper, paper_table
lazy from mixedstate.experiments.papers.table import named_paper

MANIFEST, ERROR = "sweep.json", "error.txt"
_COLUMNS = {
    "excess": "Excess loss",
    "heldout_rmse": "Held-out RMSE",
    "rmse": "Paper's RMSE",
    "untrained_rmse": "Same, untrained",
    "markov_3_rmse": "Same, Markov-3",
}


@dataclass(frozen=True, repr=False)
class Sweep:
    """A sweep folder. Printed, it is the table of results, with one row for all the seeds of a cell."""

    path: Path

    def __repr__(self) -> str:
        failures = [f"{name} failed: {reason}" for name, reason in self.failures.items()]
        return "\n".join([tables.text_table(self.claims() if self.paper else self.table(), left=2), *failures])

    @cached_property
    def _manifest(self) -> list[dict[str, Any]]:
        return read_json(self.path / MANIFEST)["runs"]

    @cached_property
    def paper(self) -> Paper | None:
        """The paper that it reproduces, if that was named."""
        name = read_json(self.path / MANIFEST).get("paper")
        return None if name is None else named_paper(name)

    @cached_property
    def runs(self) -> dict[str, Run]:
        """The finished runs, by name."""
        runs = {row["run"]: Run(self.path / row["run"]) for row in self._manifest}
        return {name: run for name, run in runs.items() if run.finished}

    @cached_property
    def failures(self) -> dict[str, str]:
        """Why each of the other runs did not finish."""
        folders = {row["run"]: self.path / row["run"] for row in self._manifest}
        stopped = "it was stopped, or ran out of memory or disk. Give the same command again to resume."
        lost = f"its {RESULTS} is missing. Copy that back, or give the same command again to redo the run."
        return {
            name: ((folder / ERROR).exists() and (folder / ERROR).read_text().split("\n")[0])
            or (lost if (folder / REPORT).exists() else stopped)
            for name, folder in folders.items()
            if name not in self.runs or not (folder / REPORT).exists()
        }

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of results.csv: one for each run, with its settings and scores."""
        return [
            {"run": row["run"], "process": row["process"]}
            | {f"process_{key}": value for key, value in row["parameters"].items()}
            | row["settings"]
            | (_scores(self.runs[row["run"]]) if row["run"] in self.runs else {})
            | {"failure": self.failures.get(row["run"])}
            for row in self._manifest
        ]

    @cached_property
    def cells(self) -> dict[str, list[Run]]:
        """The finished runs that differ only in their seed, by a label. Scores of two methods are kept apart."""
        settings, cells = [row["settings"] for row in self._manifest], defaultdict(list)
        first = dict(ChainMap(*settings))  # a user's module has no sizes
        varied = {key for key in first if any(own.get(key, first[key]) != first[key] for own in settings)}
        varied -= {"network", "seed"}
        methods = {name: run.results.method for name, run in self.runs.items()}
        mixed = len(set(methods.values())) > 1
        for row in self._manifest:
            if row["run"] in self.runs:
                extras = [f"{key} {value}" for key, value in row["settings"].items() if key in varied]
                extras += [f"method {methods[row['run']]}"] * mixed
                label = row.get("label") or ", ".join([row["process"], row["settings"]["network"], *extras])
                cells[label].append(self.runs[row["run"]])
        return dict(cells)

    @cached_property
    def varied(self) -> dict[str, dict[str, Any]]:
        """For each setting or process parameter that varies, other than the seed, its value in each run."""
        found: dict[str, dict[str, Any]] = defaultdict(dict)
        for row in self._manifest:
            process = row["process"].partition("(")[0].partition(":")[0] if row["parameters"] else row["process"]
            parameters = {
                f"process_{key}" if key in row["settings"] else key: v for key, v in row["parameters"].items()
            }
            method = {"method": self.runs[row["run"]].results.method} if row["run"] in self.runs else {}
            for key, value in {"process": process, **parameters, **row["settings"], **method, "seed": 0}.items():
                found[key][row["run"]] = value
        return {key: values for key, values in found.items() if len(set(values.values())) > 1}

    def table(self) -> tables.Table:
        """A row for each cell. Over seeds, it has the geometric mean and its 95% interval."""
        rows = [["Run", "Verdict", *_COLUMNS.values()]]
        for label, runs in self.cells.items():
            scores = [tables.flat_scores(run.results) for run in runs]
            verdicts = Counter(score["verdict"] for score in scores)
            rows.append([label, ", ".join(f"{n} {v}" if len(verdicts) > 1 else v for v, n in verdicts.items())])
            for key in _COLUMNS:
                values = [score[key] for score in scores if score[key] is not None]
                mean, low, high = geometric_interval(values) if values else (0, 0, 0)
                rows[-1].append(f"{mean:.2g}" * bool(values) + f" ({low:.2g} to {high:.2g})" * (len(values) > 1))
        return rows

    def claims(self) -> tables.Table:
        """Each claim of the paper beside what was measured."""
        if self.paper:
            return paper_table(self.paper, self.cells)
        return claims_table(
            {
                label + (f", seed {run.results.seed}" if len(runs) > 1 else ""): run.results
                for label, runs in self.cells.items()
                for run in runs
            }
        )


def _scores(run: Run) -> dict[str, Any]:
    """With the settings that the recipe chose."""
    recipe = run.record["training"] or {}
    chosen = {key: recipe[key] for key in ("targets", "optimizer", "rate", "batch") if key in recipe}
    return chosen | {"parameters": run.results.network.parameters} | tables.flat_scores(run.results)
