"""The logistic model's torch declaration at speed, and its derived quantities."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.backends.torch_priors import Blocks
from ppl_models.core.priors import Normal
from ppl_models.data.rows import Arrays
from ppl_models.models.in_torch import InTorch
from ppl_models.models.logistic import torch_model
from ppl_models.models.logistic.arrays import declared, design
from ppl_models.models.logistic.products import binary_log_likelihood
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Priors

TILE = 256  # rows at a time, so that their logits stay in the processor's cache


class LinearInTorch(InTorch):
    def __init__(
        self, observed: Observed, priors: Priors, device: str | torch.device, origin: np.ndarray, candidates: Arrays
    ) -> None:
        super().__init__(observed, priors, device)
        self.origin, self.candidates, self.terms = origin, candidates, priors.layout.encoder.terms
        self.log_concave = all(isinstance(prior, Normal) for prior in priors.free.values())

    @cached_property
    def _tiles(self) -> tuple[Tensor, list[Callable[[Tensor], Tensor]]]:
        """The binomial coefficients, and the rest of each tile's log likelihood."""
        arrays = declared(self.observed.rows, self.origin)
        data = {name: torch.as_tensor(array, device=self.device) for name, array in arrays.items()}
        whole = data["x"], data["events"][..., None], data["trials"][..., None]
        tiles = [
            binary_log_likelihood(x, events, trials)
            if trials.max() <= 1
            else partial(torch_model.log_likelihood, x=x, events=events, trials=trials)
            for x, events, trials in zip(*(each.split(TILE, 1) for each in whole), strict=True)
        ]
        return data["log_ways"][:, None, None], tiles

    def log_likelihood(self, blocks: Blocks) -> Tensor:
        total, tiles = self._tiles
        for tile in tiles:
            total = total + tile(blocks["coefficients"])
        return total[:, 0]

    def target(self) -> Target:
        self._tiles  # noqa: B018 - made outside an engine's inference mode, so that gradients can use them
        return self.priors.target(self.log_likelihood, self.observed.length, unimodal=self.log_concave)

    def linear(self, blocks: Blocks, rows: Arrays) -> Tensor:
        return torch.as_tensor(design(rows["x"], self.origin), device=self.device) @ blocks["coefficients"]

    def derive(self, blocks: Blocks) -> dict[str, Tensor]:
        points = np.array([np.zeros(len(self.terms)), *self.candidates.values()])
        intercept, *logits = self.linear(blocks, {"x": points[None]}).unbind(1)
        _, *slopes = blocks["coefficients"].unbind(1)
        risks = {f"p[{name}]": logit.sigmoid() for name, logit in zip(self.candidates, logits, strict=True)}
        odds_ratios = {f"odds_ratio[{term}]": slope.exp() for term, slope in zip(self.terms, slopes, strict=True)}
        return {"intercept": intercept, **risks, **odds_ratios}

    def true_means(self, blocks: Blocks) -> dict[str, float]:
        rows, derived = self.observed.population or self.observed.rows, self.derive(blocks)
        risks = self.linear(blocks, rows).sigmoid().mean(-1)[0].numpy()
        overall = {f"P({self.observed.family.outcome.name})": float(np.average(risks, weights=rows["weight"][0]))}
        return overall | {f"p[{name}]": float(derived[f"p[{name}]"].mean()) for name in self.candidates}
