"""A million saved activations against a memory limit, and a language model's probe against its forward passes."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from measure import COMMAND, command, table

import mixedstate as ms

MODEL, SEQUENCES, CONTEXT = "distilbert/distilgpt2", 256, 128

with tempfile.TemporaryDirectory() as name:
    folder, process, random = Path(name), ms.catalog.mess3(), np.random.default_rng(0)
    tokens, encoding = process.sample(15_625, 64), random.normal(size=(3, 768)).astype(np.float32)
    np.save(folder / "tokens.npy", tokens)
    saved = np.lib.format.open_memmap(folder / "a.npy", "w+", np.float32, (*tokens.shape, 768))
    for at in np.array_split(np.arange(len(tokens)), 50):
        saved[at] = process.beliefs(tokens[at]).astype(np.float32) @ encoding + random.random(
            saved[at].shape, np.float32
        )
    saved.flush()
    wall, peak = command(
        COMMAND,
        "probe",
        "mess3",
        "--activations",
        folder / "a.npy",
        "--tokens",
        folder / "tokens.npy",
        "--out",
        folder / "saved",
    )
    found = ms.load_run(folder / "saved").results["probe"]["heldout_r2"]
    table(
        ["Activations", "File GB", "Peak GB", "Seconds", "Held-out R²"],
        [["1,000,000 x 768", saved.nbytes / 1e9, peak / 1e9, wall, f"{found:.4f}"]],
    )

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    ids = torch.tensor(transformers.AutoTokenizer.from_pretrained(MODEL).encode(" a b c"))
    started = time.perf_counter()
    with torch.no_grad():
        for batch in ids[process.sample(SEQUENCES, CONTEXT)].split(8):
            model(batch, output_hidden_states=True, use_cache=False)
    forward = time.perf_counter() - started
    started = time.perf_counter()
    ms.probe(process, model=MODEL, context=CONTEXT, sequences=SEQUENCES, out=folder / "language")
    wall = time.perf_counter() - started
    header = ["Model", "Tokens", "One forward pass (s)", "Probe, with the untrained model's pass (s)", "Ratio"]
    table(header, [[MODEL, SEQUENCES * CONTEXT, forward, wall, wall / forward]])
