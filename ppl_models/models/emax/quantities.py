"""What a dose-response curve says about doses: effects, effective doses and the dose for a target."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ppl_models.core.priors import NUMBER
from ppl_models.core.problem import Scale
from ppl_models.models.emax.spec import Emax

if TYPE_CHECKING:
    from torch import Tensor

    from ppl_models.backends.torch_priors import Blocks
    from ppl_models.models.emax.subjects import Subjects

MAX_LISTED_DOSES = 30  # beyond that, dose is a continuous exposure and only its top is listed


def effect_name(dose: float) -> str:
    return f"effect[{dose:.12g}]"


@dataclass(frozen=True)
class DoseQuantities:
    """With groups these describe the typical group. An effect on a probability is the subjects' mean."""

    top: float
    effects: dict[str, float]  # name to dose
    of_asymptote: dict[str, float]  # name to fraction
    of_top: dict[str, float]
    target: float | None
    discrete: bool

    @classmethod
    def of(cls, model: Emax, doses: Sequence[float], wanted: Sequence[str]) -> DoseQuantities:
        tested = [dose for dose in doses if dose > 0] if len(doses) <= MAX_LISTED_DOSES else doses[-1:]
        effects = {effect_name(dose): dose for dose in sorted([*tested, *model.effects_at])}
        of_asymptote = {f"ed{percent:g}": percent / 100 for percent in model.ed if percent != 50}
        of_top = {f"ed{percent:g}_top": percent / 100 for percent in model.ed}
        for name in wanted:
            dose, ed = (re.fullmatch(rf"effect\[({NUMBER})\]", name), re.fullmatch(rf"ed({NUMBER})(_top)?", name))
            if dose and float(dose[1]) > 0:
                effects[name] = float(dose[1])
            if ed and 0 < float(ed[1]) < 100 and name != "ed50":
                (of_top if ed[2] else of_asymptote)[name] = float(ed[1]) / 100
        return cls(doses[-1], effects, of_asymptote, of_top, model.target_effect, model.events is not None)

    def scales(self) -> dict[str, Scale]:
        scales: dict[str, Scale] = dict.fromkeys(self.effects, "linear")
        scales |= dict.fromkeys([*self.of_asymptote, *self.of_top], "log")
        return scales | (dict.fromkeys(["target_dose", "target_missed"]) if self.target else {})

    def values(self, blocks: Blocks, subjects: Subjects | None) -> dict[str, Tensor]:
        import torch

        from ppl_models.models.emax.torch_model import fraction_of_emax

        e0, emax, ed50, hill = (blocks[name] for name in ("e0", "emax", "ed50", "hill"))

        def dose_reaching(fraction: Tensor) -> Tensor:
            """The dose that gives this fraction of the asymptote."""
            return (ed50 * (fraction.logit() / hill).exp())[:, 0]

        def fraction_reached(gain: float) -> Tensor:
            """The fraction of the asymptote that gives this gain, which is a probability for events."""
            if subjects:
                return subjects.rise_for(blocks, gain) / emax
            return ((e0.sigmoid() + gain).logit() - e0 if self.discrete else gain) / emax

        rises = emax * fraction_of_emax(e0.new_tensor([[[dose] for dose in self.effects.values()]]))(ed50, hill)
        if subjects:
            risks = subjects.risk(blocks, torch.cat([torch.zeros_like(e0), rises], 1))
            gains = risks[:, 1:] - risks[:, :1]
        else:
            gains = (e0 + rises).sigmoid() - e0.sigmoid() if self.discrete else rises
        values = dict(zip(self.effects, gains.unbind(1), strict=True))
        values |= {name: dose_reaching(e0.new_tensor(share)) for name, share in self.of_asymptote.items()}
        # Solving f(d) = share × f(top) in logs keeps it exact however far ed50 lies from the doses.
        log_odds_at_top = hill * (self.top / ed50).log()
        for name, share in self.of_top.items():
            shortfall = torch.logaddexp(torch.zeros_like(hill), log_odds_at_top + e0.new_tensor(-share).log1p())
            values[name] = (self.top * ((e0.new_tensor(share).log() - shortfall) / hill).exp())[:, 0]
        if self.target:
            dose = dose_reaching(fraction_reached(self.target))  # NaN if out of reach
            reached = dose <= self.top
            values |= {"target_dose": dose.where(reached, torch.inf), "target_missed": (~reached).double()}
        return values
