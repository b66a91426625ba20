"""SOAP (Vyas et al. 2024, arXiv:2409.11321): Adam in the eigenbases of a gradient's two covariances.

On networks this small a packaged optimiser spends its time on calls, matrix by matrix. Here every weight
matrix is cut into square tiles and all tiles are stacked, so a step is a dozen batched operations.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import starmap

import torch
from torch import Tensor

_TILE = 64
_MEAN, _SQUARE, _COVARIANCE = 0.94, 0.91, 0.983  # what each running average keeps in a step
_LOOK_AHEAD = 0.05  # the share of the newest gradient in a step, as in Nesterov's method
_REFRESH, _FIRST_REFRESHES = 10, (2, 3, 5, 8, 12)
# Each side's covariance is taken after the other side is partly whitened, as in KL-Shampoo (Lin et al. 2025,
# arXiv:2509.03378), so that a few loud directions do not choose both bases.
_WHITENING, _DAMPING = 0.75, 2e-4


def tile_side(parameters: Sequence[Tensor]) -> int:
    """Equal tiles of the largest matrix leave no padding."""
    width = min(max((p.flatten(1).shape for p in parameters if p.dim() > 1), key=math.prod, default=(1,)))
    return math.ceil(width / math.ceil(width / _TILE)) if width > _TILE else _TILE


def _padded(place: Tensor) -> tuple[int, int]:
    """The shape of the matrix that [tile row, side, tile column, side] makes."""
    return place.shape[0] * place.shape[1], place.shape[2] * place.shape[3]


def _tiled(gradient: Tensor | None, place: Tensor) -> Tensor:
    if gradient is None:
        return torch.zeros_like(place)
    if gradient.numel() < place.numel():
        (rows, columns), gradient = _padded(place), gradient.flatten(1)
        gradient = torch.nn.functional.pad(gradient, (0, columns - gradient.shape[1], 0, rows - len(gradient)))
    return gradient if gradient.shape == place.shape else gradient.reshape(place.shape)


def _aligned(parameter: Tensor, update: Tensor) -> tuple[Tensor, Tensor]:
    """Both in one shape. No view of a parameter is kept, since cuDNN moves an RNN's whenever it flattens them."""
    if parameter.shape == update.shape:
        return parameter, update
    if parameter.numel() == update.numel() and parameter.is_contiguous():
        return parameter.view(update.shape), update
    return parameter, update.reshape(_padded(update))[: len(parameter), : parameter[0].numel()].reshape(parameter.shape)


class Soap:
    """Matrices get SOAP and vectors plain Adam. `scales` multiplies the rate of the parameters in it."""

    def __init__(self, parameters: Sequence[Tensor], scales: Mapping[Tensor, float], side: int | None = None) -> None:
        self._parameters, self._scales = parameters, scales
        self._lay_out(side or tile_side(parameters))

    def _lay_out(self, side: int) -> None:
        """One flat buffer has the tiles of each matrix, row by row and padded with zeros, and then the vectors."""
        matrices, vectors = ([p for p in self._parameters if (p.dim() > 1) == wanted] for wanted in (True, False))
        self._side = side = min(side, max((max(p.flatten(1).shape) for p in matrices), default=1))
        shapes = [(*(math.ceil(size / side) for size in p.flatten(1).shape), side, side) for p in matrices]
        self._tiled, first = sum(map(math.prod, shapes)), self._parameters[0]
        self._buffer = first.new_zeros(self._tiled + sum(p.numel() for p in vectors))
        spans = iter(self._buffer.split([*map(math.prod, shapes), *map(Tensor.numel, vectors)]))
        self._places = {p: next(spans).view(shape).transpose(1, 2) for p, shape in zip(matrices, shapes, strict=True)}
        self._places |= {p: next(spans).view(p.shape) for p in vectors}
        sides = (2, self._tiled // side**2, side, side)  # [left or right, tile, side, side]
        # Fresh memory for each product would cost more than the product.
        self._scratch = first.new_zeros(self._tiled + len(self._buffer))
        self._spare = self._scratch[: 2 * self._tiled].view(sides)
        self._state = {
            "step": torch.zeros((), dtype=torch.float64),
            "mean": torch.zeros_like(self._buffer),
            "square": torch.zeros_like(self._buffer),
            "basis": torch.eye(side).to(first).expand(sides).contiguous(),
            "covariance": first.new_zeros(sides),  # like the two moments, it is kept in the basis
        }

    def state(self) -> dict[str, Tensor]:
        return self._state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._lay_out(state["basis"].shape[-1])
        for name, value in state.items():
            self._state[name].copy_(value)

    def _tiles(self, flat: Tensor) -> Tensor:
        return flat[: self._tiled].view(-1, self._side, self._side)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        state = self._state
        step = int(state["step"].add_(1))
        if step % _REFRESH == 0 or step in _FIRST_REFRESHES:
            self._refresh(state)
        places = list(self._places.values())  # each call of torch's lets another thread take the GIL, so they are few
        torch._foreach_copy_(places, [_tiled(p.grad, place) for p, place in self._places.items()])
        gradient, tiles, (left, right) = self._buffer, self._tiles(self._buffer), state["basis"]
        torch.bmm(torch.bmm(left.mT, tiles, out=self._spare[0]), right, out=tiles)
        if step % 2 == 0 or step < 2 * _REFRESH:
            self._accumulate(state["covariance"], tiles, whiten=step > 3)
        state["mean"].lerp_(gradient, 1 - _MEAN)
        state["square"].mul_(_SQUARE).addcmul_(gradient, gradient, value=1 - _SQUARE)
        sizes = torch.add(state["square"], 1e-24, out=self._scratch[: len(gradient)])
        gradient.lerp_(state["mean"], 1 - _LOOK_AHEAD).mul_(sizes.rsqrt_())
        torch.bmm(torch.bmm(left, tiles, out=self._spare[0]), right.mT, out=tiles)
        rate *= (1 - _SQUARE**step) ** 0.5 / (1 - _MEAN**step)
        torch._foreach_mul_(places, [rate * self._scales.get(p, 1.0) for p in self._places])
        torch._foreach_sub_(*zip(*starmap(_aligned, self._places.items()), strict=True))

    def _accumulate(self, covariance: Tensor, tiles: Tensor, whiten: bool) -> None:
        rows = columns = tiles
        if whiten:
            variances = covariance.diagonal(dim1=-2, dim2=-1)
            scales = (variances / variances.mean(-1, keepdim=True).clamp_min(1e-37) + _DAMPING) ** (-_WHITENING / 2)
            rows = torch.mul(tiles, scales[1][:, None, :], out=self._spare[0])
            columns = torch.mul(tiles, scales[0][:, :, None], out=self._spare[1])
        covariance[0].baddbmm_(rows, rows.mT, beta=_COVARIANCE**2)
        covariance[1].baddbmm_(columns.mT, columns, beta=_COVARIANCE**2)

    def _refresh(self, state: dict[str, Tensor]) -> None:
        """Turn each basis by one step of power iteration, and all that is kept in it likewise."""
        covariance = state["covariance"]
        variances = covariance.diagonal(dim1=-2, dim2=-1)
        order = variances.argsort(dim=-1, descending=True, stable=True)
        scaled = covariance / variances.amax(-1)[..., None, None].clamp_min(1e-30)
        scaled.diagonal(dim1=-2, dim2=-1).add_(1e-12)
        columns = scaled.gather(-1, order[..., None, :].expand_as(scaled))
        turn = torch.linalg.qr(columns.cpu()).Q.to(covariance)  # a GPU takes small QRs one at a time
        (left, right), mean, square = turn, self._tiles(state["mean"]), self._tiles(state["square"])
        mean.copy_(left.mT @ mean @ right)
        square.copy_(left.square().mT @ square @ right.square())
        state["basis"].copy_(state["basis"] @ turn)
        covariance.copy_(turn.mT @ covariance @ turn).diagonal(dim1=-2, dim2=-1).abs_()
