"""SOAP (Vyas et al. 2024, arXiv:2409.11321): Adam in the eigenbases of a gradient's two covariances.

Networks this small spend a packaged optimiser's time on calls, matrix by matrix. Here every weight matrix is
cut into square tiles and all tiles are stacked, so a step is a dozen batched operations for any network.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
import os, json

_TILE = 64


class Soap(torch.optim.Optimizer):
    """All parameters move as one flat vector: the tiles first, then the vectors, which get plain Adam.

    `scales` multiplies the rate of the parameters that it lists.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, scales: dict[Tensor, float]) -> None:
        super().__init__(parameters, {"lr": lr})
        self.K = json.loads(os.environ.get("K", "{}"))
        self._parameters = self.param_groups[0]["params"]
        first = self._parameters[0]
        self._side = side = min(
            self.K.get("tile", _TILE), max(max(p.shape, default=1) for p in self._parameters)
        )
        sizes = [p.numel() for p in self._parameters]
        padding = sum(sizes)  # the index of a gradient that is always zero
        tiles, vectors = [], []
        for p, index in zip(self._parameters, torch.arange(padding).split(sizes), strict=True):
            if p.dim() < 2:
                vectors.append(index)
                continue
            matrix = index.view(len(p), -1)
            matrix = torch.nn.functional.pad(
                matrix, (0, -matrix.shape[1] % side, 0, -matrix.shape[0] % side), value=padding
            )
            tiles.append(matrix.unfold(0, side, side).unfold(1, side, side).flatten())
        order = torch.cat(tiles + vectors)
        places = torch.empty(padding + 1, dtype=torch.long).index_put_((order,), torch.arange(len(order)))
        self._order, self._places = order.int().to(first.device), places[:-1].int().to(first.device)
        self._tiled = sum(map(len, tiles))
        self._zero = first.new_zeros(1)
        self._update = first.new_zeros(padding)
        self._updates = [
            part.view_as(p) for p, part in zip(self._parameters, self._update.split(sizes), strict=True)
        ]
        self._scaled = [
            (u, scales[p]) for p, u in zip(self._parameters, self._updates, strict=True) if p in scales
        ]
        square = (2, self._tiled // side**2, side, side)  # [left or right, tile, side, side]
        self.state[first] = {
            "step": torch.zeros((), dtype=torch.float64),
            "mean": first.new_zeros(len(order)),
            "square": first.new_zeros(len(order)),
            "covariance": first.new_zeros(square),
            "basis": torch.eye(side).to(first).expand(square).contiguous(),
        }

    def _tiles(self, flat: Tensor) -> Tensor:
        return flat[: self._tiled].view(-1, self._side, self._side)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        K = self.K
        b1, b2, b3 = K.get("b1", 0.9), K.get("b2", 0.99), K.get("b3", 0.99)
        state = self.state[self._parameters[0]]
        step = int(state["step"].add_(1))
        gradients = [
            p.new_zeros(p.numel()) if p.grad is None else p.grad.reshape(-1) for p in self._parameters
        ]
        flat = torch.cat([*gradients, self._zero]).index_select(0, self._order)
        tiles = self._tiles(flat)
        if step % K.get("refresh", 20) == 0 or step in (2, 3, 5, 8, 12):
            self._refresh(state)
        left, right = state["basis"]
        torch.bmm(left.mT @ tiles, right, out=tiles)
        every = K.get("every", 1)
        if step % every == 0 or step < 20:
            cov = state["covariance"]
            a = b = tiles
            if K.get("kl") and step > 3:
                d = cov.diagonal(dim1=-2, dim2=-1)
                d = d / d.mean(-1, keepdim=True).clamp_min(1e-37)
                d = (d + K.get("damp", 1e-4)) ** (-K["kl"] / 2)
                a, b = tiles * d[1][:, None, :], tiles * d[0][:, :, None]
            cov[0].baddbmm_(a, a.mT, beta=b3**every)
            cov[1].baddbmm_(b.mT, b, beta=b3**every)
        state["mean"].lerp_(flat, 1 - b1)
        state["square"].mul_(b2).addcmul_(flat, flat, value=1 - b2)
        top = torch.lerp(state["mean"], flat, K["nest"]) if K.get("nest") else state["mean"]
        torch.div(top, state["square"].sqrt().add_(K.get("eps", 1e-12)), out=flat)
        torch.bmm(left @ tiles, right.mT, out=tiles)
        torch.index_select(flat, 0, self._places, out=self._update)
        for update, scale in self._scaled:
            update.mul_(scale)
        rate = self.param_groups[0]["lr"] * (1 - b2**step) ** 0.5 / (1 - b1**step)
        if K.get("wd"):
            torch._foreach_mul_([p for p in self._parameters if p.dim() > 1], 1 - rate * K["wd"])
        torch._foreach_add_(self._parameters, self._updates, alpha=-rate)

    def _refresh(self, state: dict[str, Tensor]) -> None:
        """One step of power iteration on each basis; Adam's moments move with it."""
        cov = state["covariance"]
        order = cov.diagonal(dim1=-2, dim2=-1).argsort(dim=-1, descending=True, stable=True)
        product = cov / cov.diagonal(dim1=-2, dim2=-1).amax(-1)[..., None, None].clamp_min(1e-30)
        product.diagonal(dim1=-2, dim2=-1).add_(self.K.get("shift", 1e-12))
        turn = torch.linalg.qr(product.gather(-1, order[..., None, :].expand_as(cov))).Q
        left, right = turn
        mean, square = self._tiles(state["mean"]), self._tiles(state["square"])
        mean.copy_(left.mT @ mean @ right)
        if self.K.get("perm"):
            square.copy_(
                square.gather(1, order[0][:, :, None].expand_as(square)).gather(
                    2, order[1][:, None, :].expand_as(square)
                )
            )
        else:
            square.copy_(left.square().mT @ square @ right.square())
        state["basis"] = state["basis"] @ turn
        state["covariance"] = turn.mT @ cov @ turn
        state["covariance"].diagonal(dim1=-2, dim2=-1).abs_()
