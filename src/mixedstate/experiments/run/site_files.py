"""One pass of a wide network, kept in temporary files so that its sites can be read one by one."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from mixedstate.networks.evaluation import Capture
from mixedstate.probes.evidence import probe_columns
from mixedstate.probes.regression.columns import spans
from mixedstate.probes.targets import Activations, Batch


class _SiteFiles:
    """One pass of a network, written to a file for each site."""

    def __init__(self, source: Activations, folder: Path) -> None:
        self.widths, self._rows = source.widths, []
        self._paths = {site: folder / str(number) for number, site in enumerate(self.widths)}
        with ExitStack() as stack:
            files = {site: stack.enter_context(path.open("wb")) for site, path in self._paths.items()}
            for rows, values in source.read(list(self.widths)):
                self._rows.append(rows)
                for site, columns in spans(self.widths).items():
                    files[site].write(values[:, columns].tobytes())

    def read(self, sites: Sequence[str]) -> Iterator[Batch]:
        (site,) = sites
        with self._paths[site].open("rb") as file:
            for rows in self._rows:
                yield (rows, np.fromfile(file, np.float32, len(rows) * self.widths[site]).reshape(len(rows), -1))


@contextmanager
def rereadable(source: Activations) -> Iterator[Activations]:
    """A network too wide to probe whole is read a site at a time, so its one pass goes to temporary files."""
    if not isinstance(source, Capture) or probe_columns(source.widths) == sum(source.widths.values()):
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="mixedstate-") as folder:
        yield _SiteFiles(source, Path(folder))
