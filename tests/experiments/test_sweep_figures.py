import mixedstate as ms
from mixedstate.experiments.sweep import pictures


def test_workers_draw_a_sweep_s_figures_as_the_sweep_itself_would(tmp_path, monkeypatch):
    grid = {"process": "mess3", "network": ["rnn", "gru"], "width": 4, "layers": 1, "context": 4, "steps": 5}
    with monkeypatch.context() as here:
        here.delattr(pictures.Drawing, "save")  # so only another program can draw them
        ms.sweep(grid, tmp_path, workers=2)
    drawn = {path: path.read_bytes() for path in [*tmp_path.glob("*.png"), tmp_path / "report.html"]}
    assert {path.stem for path in drawn} == {"by_network", "figure7", "figure8", "report"}
    (tmp_path / "figure7.png").write_bytes(b"stale")
    ms.redraw(tmp_path)
    assert all(path.read_bytes() == content for path, content in drawn.items())
