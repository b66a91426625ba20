"""A sweep folder, and the CSV, figures and page that are drawn from it."""

import csv
import io
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mixedstate.experiments import summary
from mixedstate.experiments.claims import claims_table
from mixedstate.experiments.folder import REPORT, Run, read_json
from mixedstate.experiments.report import EXPLORER_NOTE, Section, save_figure, write_page
from mixedstate.experiments.worker import ERROR
from mixedstate.figures.paper import Cell, paper_figures
from mixedstate.figures.style import data_url
from mixedstate.probes.intervals import mean_and_margin
from mixedstate.process.atomic import write_atomically

MANIFEST, CSV = "sweep.json", "results.csv"
_EXPLORED, _EXPLORER_BYTES = 32, 400_000  # the cells that a page can explore, and the least for each
_COLUMNS = {
    "excess": "Excess loss",
    "heldout_rmse": "Held-out RMSE",
    "rmse": "All rows",
    "untrained_rmse": "All, untrained",
    "markov_3_rmse": "All, Markov-3",
}
_CAPTIONS = {
    "figure2": "Figure 2. Networks hold the belief geometry of the minimal generator",
    "figure3": "Figure 3. The geometry over training, and by layer",
    "figure4": "Figure 4. Angles between beliefs",
    "figure5": "Figure 5. Transformer",
    "figure6": "Figure 6. LSTM",
    "figure7": "Figure 7. RNN",
    "figure8": "Figure 8. GRU",
}


@dataclass(frozen=True, repr=False)
class Sweep:
    """A sweep folder. Printed, it is the table of results, with one row for all the seeds of a cell."""

    path: Path

    def __repr__(self) -> str:
        failures = [f"{name} failed: {reason}" for name, reason in self.failures.items()]
        return "\n".join([summary.text_table(self.table(), left=2), *failures])

    @cached_property
    def _manifest(self) -> list[dict[str, Any]]:
        return read_json(self.path / MANIFEST)["runs"]

    @cached_property
    def runs(self) -> dict[str, Run]:
        """The finished runs, by name."""
        runs = {row["run"]: Run(self.path / row["run"]) for row in self._manifest}
        return {name: run for name, run in runs.items() if run.finished}

    @cached_property
    def failures(self) -> dict[str, str]:
        """Why each of the other runs did not finish."""
        folders = {row["run"]: self.path / row["run"] for row in self._manifest}
        stopped = "it was stopped, or ran out of memory or disk. Give the same command again to go on."
        return {
            name: ((folder / ERROR).exists() and (folder / ERROR).read_text("utf-8").split("\n")[0]) or stopped
            for name, folder in folders.items()
            if not (folder / REPORT).exists()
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
        """The finished runs that differ only in their seed, by a label."""
        first, cells = self._manifest[0]["settings"], defaultdict(list)
        varied = [key for key in first if any(row["settings"][key] != first[key] for row in self._manifest)]
        for row in self._manifest:
            if row["run"] in self.runs:
                extras = [f"{key} {row['settings'][key]}" for key in varied if key not in ("network", "seed")]
                cells[", ".join([row["process"], row["settings"]["network"], *extras])].append(self.runs[row["run"]])
        return dict(cells)

    def table(self) -> summary.Table:
        rows = [["Run", "Verdict", *_COLUMNS.values()]]
        for label, runs in self.cells.items():
            scores = [summary.flat_scores(run.results) for run in runs]
            verdicts = Counter(score["verdict"] for score in scores)
            rows.append([label, ", ".join(f"{n} {v}" if len(verdicts) > 1 else v for v, n in verdicts.items())])
            for key in _COLUMNS:
                values = [score[key] for score in scores if score[key] is not None]
                mean, margin = mean_and_margin(values) if values else (None, 0)
                rows[-1].append(("" if mean is None else f"{mean:.2g}") + (f" ± {margin:.2g}" if margin else ""))
        return rows

    def claims(self) -> summary.Table:
        """Each claim of the paper beside what was measured."""
        return claims_table(
            {
                label + (f", seed {run.results['seed']}" if len(runs) > 1 else ""): run.results
                for label, runs in self.cells.items()
                for run in runs
            }
        )


def _scores(run: Run) -> dict[str, Any]:
    """With the settings that the recipe chose."""
    chosen = {key: run.record["training"][key] for key in ("targets", "optimizer", "rate", "batch")}
    return chosen | summary.flat_scores(run.results)


def _csv(rows: list[dict[str, Any]]) -> str:
    def inert(value: object) -> object:  # a spreadsheet would run such text as a formula
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in sorted(rows, key=len)[::-1] for key in row)))
    writer.writeheader()
    writer.writerows({key: inert(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def draw_sweep(sweep: Sweep) -> None:
    write_atomically(sweep.path / CSV, _csv(sweep.rows))
    note = "The last three columns are the paper's RMSE, on all rows. Over seeds: the mean and its 95% interval."
    sections = [Section("Results", note, sweep.table(), left=2)]
    if sweep.failures:
        sections.append(Section("Failed runs", table=[["Run", "Reason"], *map(list, sweep.failures.items())], left=2))
    sections.append(Section("Each run's own page", links={name: f"{name}/{REPORT}" for name in sweep.runs}))
    explored = {label: runs[0] for label, runs in list(sweep.cells.items())[:_EXPLORED]}
    if explored:
        note = "The thresholds are ours, except where the paper gives a number."
        sections.append(Section("The paper's claims", note, sweep.claims(), left=4))
        sections.append(Section("Explore the geometry", EXPLORER_NOTE, explorer=True))
    grid: dict[tuple[str, str], list[Run]] = {
        (runs[0].results["process"]["name"], runs[0].config.network): runs for runs in sweep.cells.values()
    }
    if len(grid) == len(sweep.cells):  # nothing else varies, so the paper's figures are well defined
        cells = {key: Cell([run.results for run in runs], runs[0].geometry) for key, runs in grid.items()}
        note = "The paper's parameters only. Clouds are the first seed's." * (len(sweep.runs) > len(grid))
        for name, figure in paper_figures(cells):
            sections.append(Section(_CAPTIONS[name], note, picture=save_figure(figure, sweep.path / name)))
    if not any(section.picture for section in sections):
        for label, run in explored.items():
            if (run.path / "figure.png").exists():
                sections.append(Section(label, picture=data_url((run.path / "figure.png").read_bytes())))
    headlines = [f"{len(sweep.runs)} of {len(sweep.rows)} runs finished."]
    title = sweep.path.resolve().name
    write_page(sweep.path / REPORT, sections, explored, _EXPLORER_BYTES, title=title, headlines=headlines)
