from pathlib import Path


def report(folder: Path, /) -> None:
    """Draw the figures and the page of a run or a sweep again.

    Args:
        folder: A run or sweep folder. Nothing is trained.
    """
    from mixedstate.experiments.redraw import redraw

    print(f"Report: {redraw(folder)}")
