"""The Emax model in torch. Blocks have shape (dataset, entry, point), and doses (dataset, row, 1)."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ppl_models.backends.target import Target
from ppl_models.backends.torch_priors import LOG_ROOT_2PI, Blocks, TorchPriors
from ppl_models.models.arrays import Arrays
from ppl_models.models.emax.ridge import Line
from ppl_models.models.emax.spec import CAN_VARY


def fraction_of_emax(dose: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """dose^hill / (ed50^hill + dose^hill). A dose of 0 never reaches the log, whose gradient there is NaN."""
    active, log_dose = (dose > 0).to(dose), dose.where(dose > 0, 1).log()
    return lambda ed50, hill: active * torch.sigmoid(hill * (log_dose - ed50.log()))


def by_group(blocks: Blocks, name: str) -> Tensor:
    """Each group's value of a parameter that varies; for ed50, its log."""
    if f"{name}_centred" in blocks:
        return blocks[f"{name}_centred"]
    return shared_mean(blocks, name) + blocks[f"{name}_sd"] * blocks[f"{name}_z"]


def shared_mean(blocks: Blocks, name: str) -> Tensor:
    return blocks[name].log() if name == "ed50" else blocks[name]


def mean_response(dose: Tensor, x: Tensor | None = None, group: Tensor | None = None) -> Callable[[Blocks], Tensor]:
    """The curve at each row. Without `x` and `group`, that of the reference subject in the typical group."""
    fraction = fraction_of_emax(dose)

    def of_each_row(blocks: Blocks, name: str) -> Tensor:
        if group is None or f"{name}_sd" not in blocks:
            return blocks[name]
        values = by_group(blocks, name)
        return (values.exp() if name == "ed50" else values).take_along_dim(group, dim=1)

    def mean(blocks: Blocks) -> Tensor:
        e0, emax, ed50 = (of_each_row(blocks, name) for name in CAN_VARY)
        curve = torch.addcmul(e0, emax, blocks["fraction"] if "fraction" in blocks else fraction(ed50, blocks["hill"]))
        return curve if x is None else curve + x @ blocks["covariates"]

    return mean


def log_likelihood(arrays: Arrays, device: str) -> Callable[[Blocks], Tensor]:
    data = {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}
    group = data["group"][..., None] if "group" in data else None
    mean = mean_response(data["dose"][..., None], data.get("x"), group)
    likelihood = _binomial(data) if "events" in data else _normal(data)
    return lambda blocks: likelihood(blocks, mean(blocks))


def centred_log_density(blocks: Blocks, name: str) -> Tensor:
    """The groups' values of a centred parameter are normal around the shared mean."""
    sd = blocks[f"{name}_sd"]
    z = (blocks[f"{name}_centred"] - shared_mean(blocks, name)) / sd
    return -(z * z / 2 + sd.log() + LOG_ROOT_2PI).sum(1)


def _binomial(data: dict[str, Tensor]) -> Callable[[Blocks, Tensor], Tensor]:
    trials, failures = data["trials"][..., None], (data["trials"] - data["events"])[..., None]
    constant = data["constant"][:, None]
    return lambda _, logit: constant + (trials * logsigmoid(logit) - failures * logit).sum(1)


def _normal(data: dict[str, Tensor]) -> Callable[[Blocks, Tensor], Tensor]:
    observed, weight, scatter = data["mean"][..., None], data["weight"][:, None], data["scatter"]
    present = data["weight"] > 0
    subjects = (data["freedom"] + present.sum(1))[:, None]
    arm_constants = torch.where(present, (data["weight"] / (2 * math.pi)).log() / 2, 0)
    constant = (data["constant"] + arm_constants.sum(1))[:, None]
    pure_error = scatter[..., -1:].square().sum(1)

    def likelihood(blocks: Blocks, mean: Tensor) -> Tensor:
        within = pure_error
        if "covariates" in blocks:
            within = (scatter[..., -1:] - scatter[..., :-1] @ blocks["covariates"]).square().sum(1)
        residual = observed - mean
        squares = (weight @ (residual * residual))[:, 0] + within
        if "sigma" not in blocks:
            return constant - squares / 2
        sigma = blocks["sigma"][:, 0]
        return constant - subjects * sigma.log() - squares / (2 * sigma * sigma)

    return likelihood


def along_ridge(target: Target, arrays: Arrays, priors: TorchPriors, model: Callable[[Blocks], Tensor]) -> Target:
    """The target in the coordinates of `ridge`, which replace the first two, e0 and emax."""
    weights, constants, dose = (
        priors.centre.new_tensor(arrays[name]) for name in ("ridge_weights", "ridge_constants", "dose")
    )
    weights, each_constant = weights.mT.contiguous(), constants[..., None, None].unbind(1)
    fraction, centre, spread = fraction_of_emax(dose[..., None]), priors.centre[:, :2], priors.spread[:, :2]
    first_weights, area = weights[:, :1], spread.prod(1, keepdim=True)

    def place(straight: Tensor) -> tuple[Tensor, Blocks, Line]:
        values = priors.constrain(straight)
        blocks = priors.blocks(values)
        x = fraction(blocks["ed50"], blocks["hill"])
        variance = blocks["sigma"].square() if "sigma" in blocks else 1.0
        line = Line([*(weights @ x).chunk(2, 1), first_weights @ (x * x)], each_constant, variance)
        emax = torch.addcmul(line.emax, line.emax_se, straight[:, 1:2])
        e0 = torch.addcmul(line.e0(emax), line.e0_se, straight[:, :1])
        return values, blocks | {"e0": e0, "emax": emax, "fraction": x}, line

    def density(straight: Tensor) -> Tensor:
        _, blocks, line = place(straight)
        first = (torch.cat([blocks["e0"], blocks["emax"]], 1) - centre) / spread
        log_jacobian = (line.emax_se * line.e0_se / area).log()[:, 0]
        return priors.log_density(torch.cat([first, straight[:, 2:]], 1)) + log_jacobian + model(blocks)

    def constrain(straight: Tensor) -> Tensor:
        values, blocks, _ = place(straight)
        return torch.cat([blocks["e0"], blocks["emax"], values[:, 2:]], 1)

    return replace(target, density=density, constrain=constrain)
