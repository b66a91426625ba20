import numpy as np
import pytest
import torch

import mixedstate as ms
from mixedstate.networks.architectures.table import build
from mixedstate.networks.evaluation import Capture
from mixedstate.networks.training.adam import Adam
from mixedstate.networks.training.loop import Trainer
from mixedstate.networks.training.recipes import choose_recipe
from mixedstate.networks.training.schedules import CAP, Adaptive, Plateau, Review
from mixedstate.networks.training.soap import Soap
from mixedstate.process.contexts import sequence_contexts


def trainer(kind="gru", recipe="fast", process=None, **overrides):
    process = process or ms.catalog.mess3()
    network = build(kind, len(process.symbols), 4, width=16, layers=2, fast=recipe == "fast")
    return Trainer(network, process.contexts(4), choose_recipe(recipe, process, kind, 4, 16, **overrides), seed=0)


def finish(training):
    while not training.done:
        training.advance()
    return training


@pytest.mark.parametrize("kind", ["transformer", "lstm", "gru", "rnn"])
def test_the_fast_recipe_learns(kind):
    process = ms.catalog.bloch_walk(beta=3)
    contexts, network = process.contexts(4), finish(trainer(kind, process=process, steps=600)).network
    assert Capture(network, contexts).excess(contexts.probabilities / 4) < 0.01 * contexts.learnable_loss


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "transformer"},
        {"kind": "lstm", "recipe": "paper", "batch": 8},
        {"targets": "sampled", "weight_decay": 0.1},
    ],
)
def test_a_restored_trainer_ends_with_the_same_weights(options):
    unbroken, broken, resumed = (trainer(steps=60, **options) for _ in range(3))
    for _ in range(37):
        broken.advance()
    resumed.restore(broken.save())
    for mine, theirs in zip(finish(unbroken).network.parameters(), finish(resumed).network.parameters(), strict=True):
        assert torch.equal(mine, theirs)
    assert resumed.schedule == unbroken.schedule


@pytest.mark.parametrize("optimizer", ["soap", "adam"])
def test_weight_decay_shrinks_the_matrices_apart_from_the_gradient(optimizer):
    plain, decayed = (trainer(optimizer=optimizer, weight_decay=decay) for decay in (0, 20))
    before, rate = [p.detach().clone() for p in plain.network.parameters()], plain.schedule.rate(0)
    plain.advance(), decayed.advance()
    for start, one, other in zip(before, plain.network.parameters(), decayed.network.parameters(), strict=True):
        torch.testing.assert_close(one - other, rate * 20 * start * (start.dim() > 1), atol=1e-6, rtol=1e-3)


def test_training_leaves_threads_and_random_state_alone():
    threads, state, training, during = torch.get_num_threads(), torch.get_rng_state(), trainer(steps=5), set()
    training.network.output.register_forward_hook(lambda *_: during.add(torch.get_num_threads()))
    torch.set_num_threads(3)  # the tests run on one thread, which is also what a small network trains on
    try:
        finish(training)
        assert during == {1} and torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(torch.get_rng_state(), state)


def test_divergence_stops_the_run():
    with pytest.raises(ms.InputError, match=r"diverged at step \d+.*rate below 1000"):
        finish(trainer(rate=1000.0))


def test_the_paper_recipe_follows_its_tables():
    def described(process, network):
        recipe = choose_recipe("paper", process, network, 8, 64)
        assert (recipe.targets, recipe.optimizer, recipe.rate) == ("sampled", "adam", 1e-4)
        assert recipe.keeps(100 * recipe.period) and not recipe.keeps(50 * recipe.period)
        return recipe.batch, recipe.schedule().end, recipe.plateau

    assert described(ms.catalog.mess3(), "transformer") == described(ms.catalog.moon(), "gru") == (128, 4_000_000, True)
    assert described(ms.catalog.frdn(), "transformer") == (16, 400_000, False)
    assert described(ms.catalog.moon(), "transformer") == (16, 400_000, True)


def test_the_plateau_schedule_is_torchs():
    optimizer = torch.optim.SGD([torch.zeros(1)], 1e-4)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimizer, factor=0.5, patience=1000, cooldown=200, threshold=1e-6
    )
    ours, random = Plateau(1e-4, 0), np.random.default_rng(0)
    for epoch in range(20_000):
        excess = np.exp(-epoch / 100) + 1e-5 * random.random()
        theirs.step(1 + excess)
        ours.review(Review(epoch, excess, lambda excess=excess: excess, 1, 1))
        assert ours.rate(epoch) == optimizer.param_groups[0]["lr"]
    assert ours.peak < 1e-6


def steps_taken(loss):
    schedule, step = Adaptive(1.0), 0
    while step < schedule.end:
        assert 0 < schedule.rate(step) <= 1
        step += 1
        if step % 25 == 0 or step == schedule.end:
            schedule.review(Review(step, loss(step), lambda step=step: loss(step), 1, 1))
    return step


def test_the_fast_schedule_trains_on_while_much_is_left_but_not_for_ever():
    easy, late, hopeless = (steps_taken(lambda step, at=at: 1.0 if step < at else 1e-7) for at in (50, 1500, np.inf))
    assert easy < 700 and 1500 < late < hopeless
    assert CAP - 600 < hopeless <= CAP


def test_soap_beats_adam_on_a_rotated_ill_conditioned_bowl():
    generator = torch.Generator().manual_seed(0)
    left, right = (
        torch.linalg.qr(torch.randn(n, n, generator=generator)).Q * torch.logspace(0, -1, n) for n in (20, 12)
    )
    goal = torch.randn(20, 12, generator=generator)

    def distance(make):
        weight = torch.zeros(20, 12, requires_grad=True)
        optimizer = make([weight])
        for step in range(400):
            weight.grad = None
            (left.T @ (weight - goal) @ right).square().sum().backward()
            optimizer.step(0.1 * (1 - step / 400))
        return (weight - goal).norm().item()

    assert distance(lambda p: Soap(p, {})) < 0.3 * distance(Adam)


def test_soap_moves_every_entry_of_parameters_of_any_shape():
    parameters = [torch.zeros(shape, requires_grad=True) for shape in [(70, 130), (3, 2, 5), (7,), ()]]
    optimizer = Soap(parameters, {parameters[2]: 3.0})
    sum(p.sum() for p in parameters).backward()
    optimizer.step(0.01)
    ratios = [p / parameters[3] for p in parameters]
    assert parameters[3] < 0 and all(
        torch.allclose(r, torch.tensor(x)) for r, x in zip(ratios, (1.0, 1.0, 3.0, 1.0), strict=True)
    )


def test_soap_goes_on_with_the_tiles_that_a_stored_state_has():
    first, second = (torch.zeros(80, 80, requires_grad=True) for _ in range(2))
    stored, restored = Soap([first], {}), Soap([second], {})
    stored._lay_out(64)
    restored.restore(stored.state())
    first.grad = second.grad = torch.randn(80, 80, generator=torch.Generator().manual_seed(0))
    for _ in range(4):
        stored.step(0.01), restored.step(0.01)
    assert first.any() and torch.equal(first, second)


def test_soap_follows_weights_that_are_moved_as_cudnn_flattens_them():
    unmoved, moved = trainer(steps=20), trainer(steps=20)
    for _ in range(5):
        moved.advance()
    with torch.no_grad():
        weights = list(moved.network.layers[0].parameters())
        flat = torch.cat([weight.flatten() for weight in weights])
        for weight, place in zip(weights, flat.split([weight.numel() for weight in weights]), strict=True):
            weight.set_(place.view_as(weight))
    for mine, theirs in zip(finish(moved).network.parameters(), finish(unmoved).network.parameters(), strict=True):
        assert torch.allclose(mine, theirs, atol=1e-4)


class Half(torch.nn.Module):
    """With a cast and a constant that `Module.float` does not reach."""

    def __init__(self, dtype):
        super().__init__()
        self.embed, self.head = torch.nn.Embedding(3, 8), torch.nn.Linear(8, 3)
        self.to(dtype)
        self.dtype, self.mix = dtype, torch.eye(8, dtype=dtype)

    def forward(self, tokens):
        return self.head(self.embed(tokens).float().tanh().to(self.dtype) @ self.mix)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_half_precision_module_is_trained_in_float32(tmp_path, dtype):
    module = Half(dtype)
    run = ms.run("mess3:x=0.05,alpha=1", module, sites=["embed"], out=tmp_path, context=3, steps=300, rate=0.03)
    assert run.results.loss.excess < 1e-6  # the last token tells all, and half precision would leave more
    assert module.head.weight.dtype == dtype
    logits = ms.load_run(tmp_path, Half(dtype)).network()([[0, 1]])
    assert logits.dtype == torch.float32 and torch.equal(logits, run.network()([[0, 1]]))


@pytest.mark.parametrize("targets", ["exact", "sampled"])
def test_a_split_step_gives_the_same_weights_on_any_number_of_cores(monkeypatch, targets):
    def trained(cores, whole=0, pause=None):
        monkeypatch.setattr("mixedstate.networks.training.loop._WHOLE", whole)
        monkeypatch.setattr("mixedstate.networks.devices.usable_cores", lambda _: cores)
        training = trainer("transformer", steps=12, targets=targets, optimizer="adam", rate=1e-4)
        if pause:
            first = trainer("transformer", steps=12, targets=targets, optimizer="adam", rate=1e-4)
            [first.advance() for _ in range(pause)]
            training.restore(first.save())
        return torch.cat([p.detach().flatten() for p in finish(training).network.parameters()]), training._parts

    (one, parts), (unsplit, single) = trained(1), trained(1, np.inf)
    assert (parts, single) == (2, 1)
    assert torch.equal(one, trained(3)[0]) and torch.equal(one, trained(2, pause=5)[0])
    assert (one - unsplit).abs().median() < 1e-7


@pytest.mark.parametrize("kind", ["transformer", "lstm"])
def test_a_step_follows_the_gradient_of_torchs_cross_entropy(kind):
    training = trainer(kind, "paper", batch=40)
    network, tokens = training.network, training._draw()
    loss = torch.nn.functional.cross_entropy(network(tokens[:, :-1]).mT, torch.tensor(tokens[:, 1:]))
    expected = torch.autograd.grad(loss, list(network.parameters()))
    assert training._batches.batch(tokens, 40).prefixes.shared > 0.4
    torch.testing.assert_close(tuple(training._gradients(40, tokens)[1].values()), expected, rtol=1e-4, atol=1e-7)


def test_long_contexts_are_reached_through_short_ones_and_resume_exactly():
    process = ms.catalog.mess3()
    contexts = sequence_contexts(process, process.sample(4, 64, 0))

    def made(name="fast"):
        network = build("transformer", 3, 64, width=8, layers=1, heads=2, fast=True)
        return Trainer(network, contexts, choose_recipe(name, process, "transformer", 64, 8, steps=20), seed=0)

    whole, resumed, shapes = made(), made(), []
    while not whole.done:
        shapes.append((drawn := whole._draw())[:, 1:].shape)
        assert whole._batches.batch(drawn, len(drawn)).weights.sum() == pytest.approx(1)
        if whole.step == 5:
            resumed.restore(whole.save())
        whole.advance()
    assert shapes[0] == (64, 8) and set(shapes[10:]) == {(8, 64)}
    assert made("paper")._draw()[:, 1:].shape == (128, 64)
    torch.testing.assert_close(whole.network.state_dict(), finish(resumed).network.state_dict(), rtol=0, atol=0)


def test_soap_takes_the_same_step_on_weights_in_another_memory_order():
    plain = torch.zeros(32, 8, 2, 2)
    turned = plain.clone(memory_format=torch.channels_last)
    for weight in (plain, turned):
        weight.grad = torch.empty_like(weight).copy_(torch.arange(1024.0).view(plain.shape).sin())
        Soap([weight], {}).step(0.1)
    assert plain.any() and torch.equal(plain, turned)


def test_a_step_on_another_device_waits_only_to_refresh_its_bases(second_device):
    process = ms.catalog.mess3()
    with second_device() as device:
        network = build("transformer", 3, 4, width=16, layers=4).to("lazy:0")
        training = Trainer(network, process.contexts(4), choose_recipe("fast", process, "transformer", 4, 16), seed=0)
        [training.advance() for _ in range(13)]
        device.copies = device.waits = 0
        [training.advance() for _ in range(5)]
        assert (device.copies, device.waits) == (5 * 4, 0)
        [training.advance() for _ in range(2)]
        assert device.waits == 1
