"""The smallest design that reaches a power or an assurance."""

from typing import Any

from ppl_models.core import InputError, as_list, whole_number
from ppl_models.preparing import choose_seed
from ppl_models.results.sizing import Estimate, SampleSize, Search
from ppl_models.studies.operating import Planned
from ppl_models.studies.scenarios import TooFew
from ppl_models.studies.settings import MOST_SUBJECTS

FEWEST_IN_ARM, FIRST_IN_ARM = 2, 16
RESOLUTION = 0.02  # of a size. Its Monte Carlo error from 1,000 trials is larger


def sample_size(
    model: object,
    data: object = None,
    *,
    power: float | None = None,
    assurance: float | None = None,
    most: int = 10_000,
    **design: Any,
) -> SampleSize:
    """The fewest subjects in all, up to `most`, with which the chance of a go reaches `power` or `assurance`.

    The other keywords are those of `design`, for one truth and one set of doses. Each size that is tried is a design
    of its own, with `trials` simulated trials.
    """
    targets = {name: value for name, value in {"power": power, "assurance": assurance}.items() if value is not None}
    if len(targets) != 1:
        raise InputError("Give the `power` (--power) or the `assurance` (--assurance) to reach, and only one.")
    if as_list(design.pop("n", ())) or design.pop("engines", None):
        raise InputError("The search chooses `n`, and runs the reference sampler alone. Leave out `n` and `engines`.")
    running = {key: design.pop(key, None) for key in ("seed", "out", "client", "progress")}
    running["seed"] = running["seed"] if running["out"] else choose_seed(running["seed"])
    most = whole_number("most", most, 2, MOST_SUBJECTS)
    planned = Planned.of(model, data, n=most, engines=["torch-metropolis"], **design)
    if len(planned.grid) > 1 or len(planned.subjects) != 1:
        raise InputError("A sample size needs one truth, one set of doses, and a `decision` on one thing.")

    def chance(n: int) -> Estimate:
        try:
            table = planned.with_size(n).run(**running).table
        except TooFew:
            return 0.0, 0.0
        (row,) = table[table["measure"] == "go"].itertuples()
        return row.value, row.error

    ((measure, target),), arms = targets.items(), planned.arms
    least = min(FEWEST_IN_ARM * max(arms, len(planned.plan.problem.outline.moving)), most)
    search = Search(measure, "subjects in all", least, FIRST_IN_ARM * max(arms, 4), most, min(arms, most), RESOLUTION)
    return search.smallest(chance, target)
