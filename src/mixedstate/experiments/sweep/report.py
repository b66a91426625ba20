"""The CSV, figures and page of a sweep, drawn from its folder alone."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mixedstate._base.atomic import write_atomically
from mixedstate.experiments.papers.claims import failed_claims
from mixedstate.experiments.run.folder import REPORT
from mixedstate.experiments.sweep.folder import ERROR, Sweep
from mixedstate.experiments.sweep.pictures import Drawing, by_setting, published, run_label
from mixedstate.figures.style import data_url
from mixedstate.pages.page import Explored, Section, Summary, write_page
from mixedstate.pages.tables import r2
from mixedstate.results.types import METHOD

CSV = "results.csv"
_EXPLORED = 32  # the most cells that a page can explore


def _csv(rows: list[dict[str, Any]]) -> str:
    def inert(value: object) -> object:  # a spreadsheet would run such text as a formula
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in sorted(rows, key=len)[::-1] for key in row)))
    writer.writeheader()
    writer.writerows({key: inert(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _claims_section(sweep: Sweep) -> Section:
    if sweep.paper:
        note = "Ours is the mean over seeds. The tests are ours, and each seed takes them."
        return Section("The paper's claims", note, sweep.claims(), left=2)
    note = "Those of Riechers, Elliott and Shai. The thresholds are ours, except where they give a number."
    claims = [[cell.partition(":")[0] if cell.startswith("Fails") else cell for cell in row] for row in sweep.claims()]
    return Section("The paper's claims", f"{note} The runs that fail one are listed below.", claims, left=2)


def _picture_sections(drawings: Sequence[Drawing]) -> Iterator[Section]:
    for drawing in drawings:
        if not (file := drawing.stem.with_suffix(".png")).exists():
            drawing.save()
        if file.exists():
            yield Section(drawing.heading, drawing.caption, picture=data_url(file.read_bytes()))


def _runs_section(sweep: Sweep) -> Section:
    rows, links = [], {}
    for name in [*sweep.failures, *(name for name in sweep.runs if name not in sweep.failures)]:
        if name in sweep.failures:
            rows.append([name, "failed", sweep.failures[name], ""])
            links[name] = f"{name}/{ERROR * (sweep.path / name / ERROR).exists()}"
        else:
            results, links[name] = sweep.runs[name].results, f"{name}/{REPORT}"
            faults = [results.sentence] * (results.verdict in ("not_learned", "inconclusive"))
            faults += [] if sweep.paper else failed_claims(results)
            rows.append([name, results.verdict, "\n".join(faults), r2(results.probe.heldout_r2)])
    header = ["Run", "Verdict", "What fails, and why", "Held-out R²"]
    if sweep.varied and not sweep.paper:
        header, rows = (
            [header[0], "Settings", *header[1:]],
            [[name, run_label(sweep, name), *rest] for name, *rest in rows],
        )
    note = "Each name leads to the run's own page, or to its error."
    return Section("Every run", note, [header, *rows], len(header) - 1, links=links)


def _summary(sweep: Sweep) -> Summary:
    verdicts = Counter(run.results.verdict for run in sweep.runs.values())
    seeds = max(map(len, sweep.cells.values()), default=0)
    confidence = f"{len(sweep.runs):,} of {len(sweep.rows):,} runs finished. " + (
        f"Intervals are 95%, over up to {seeds} seeds."
        if seeds > 1
        else "With one seed, chance in training is not measured."
    )
    grounds = [
        f"{count:,} {'has' if count == 1 else 'have'} the verdict {verdict}."
        for verdict, count in verdicts.most_common()
    ]
    if paper := sweep.paper:
        outcomes = [row[-1] for row in sweep.claims()[1:]]
        answer = (
            f"{sum(outcome.startswith('Yes') for outcome in outcomes)} of {len(outcomes)} tests pass in every seed."
        )
        return Summary(
            paper.title, "Do the paper's claims hold in our own runs?", answer, confidence, [paper.note, *grounds]
        )
    held = verdicts["represented"] + verdicts["beyond_next_token"]
    across = f", across {', '.join(sweep.varied)}" * bool(sweep.varied)
    question = f"Do these networks hold an ideal observer's beliefs{across}?"
    answer = f"{held:,} of {len(sweep.runs):,} hold them better than every control."
    return Summary(sweep.path.resolve().name, question, answer, confidence, grounds)


def draw_sweep(sweep: Sweep, offer: Callable[[list[dict[str, Any]]], None] = lambda _: None) -> None:
    """Figures are first offered to workers as jobs. Any that they do not draw is drawn here."""
    write_atomically(sweep.path / CSV, _csv(sweep.rows))
    figures, settings = list(published(sweep)), list(by_setting(sweep))
    for drawing in figures + settings:
        drawing.stem.with_suffix(".png").unlink(missing_ok=True)
    offer([{"path": str(sweep.path.resolve()), "figure": drawing.stem.name} for drawing in figures + settings])
    note = "A row for each cell. Over seeds, it has the geometric mean and its 95% interval."
    if any(run.results.method != METHOD for run in sweep.runs.values()):
        note += " Held-out scores of the method all_contexts, from format 1, are on every length."
    pages = {label: f"{runs[0].path.name}/{REPORT}" for label, runs in sweep.cells.items()}
    scores = Section("Scores", note, sweep.table(), left=2, links=pages)
    claims = [_claims_section(sweep), *_picture_sections(figures)]
    if sweep.paper:
        sections = [*claims, scores]
    else:
        sections = [scores, *_picture_sections(settings), *claims] if sweep.runs else []
    sections.insert(0 if sweep.failures else len(sections), _runs_section(sweep))
    firsts = [(label, runs[0]) for label, runs in sweep.cells.items()][:_EXPLORED]
    explored = [Explored(label, run.results, run.geometry, pages[label]) for label, run in firsts]
    write_page(sweep.path / REPORT, _summary(sweep), sections, explored)
