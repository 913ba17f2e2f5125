"""Following up a failed check: would a model that passes it have made the same call?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ppl_models.checks.predictive import PredictiveCheck, predictive_checks
from ppl_models.core import InputError, in_words, number
from ppl_models.decision import Call, Decision
from ppl_models.models.regression import Regression
from ppl_models.results.sample import Sample
from ppl_models.running.run import Progress, Request, Task, first_trusted
from ppl_models.specs.mending import Mend, mend_for, mended

AWAITED = "The model fails a check, and has not been refitted with one that mends it. Ask for `fit.notes`, which does."
ASTRAY = "The curve misses the doses' means, and no model mends that, so a call would rest on what the data contradict."


@dataclass(frozen=True)
class FollowUp:
    mends: Sequence[Mend]
    lost: Sequence[str] = ()  # stated priors that the mended model could not keep
    fit: Sample | None = None
    obstacle: str | None = None  # why it makes no call
    checks: Sequence[PredictiveCheck] = ()  # of the last model that was fitted

    @property
    def mended(self) -> bool:
        return bool(self.fit) and not any(check.failed for check in self.checks)

    @property
    def calls(self) -> Mapping[str, Call]:
        return self.fit.calls if self.fit else {}

    @property
    def keys(self) -> str:
        without = f" and no stated prior on {in_words(self.lost)}" if self.lost else ""
        return f"{', '.join(map(str, self.mends))}{without}"

    def upon(self, subject: str, call: Call) -> Call:
        """The call that stands, given this one of the model that failed."""
        other = self.calls.get(subject)
        if call.decision == "undecided" or (other and other.decision == call.decision):
            return call
        ours = f"The model fails a check. It says {_in_words(call)}, but with {self.keys}"
        return call.undecided(f"{ours} the call is {_in_words(other)}." if other else f"{ours} {self.obstacle}.")

    def words(self) -> str:
        if not self.fit:
            return f"With {self.keys}, {self.obstacle}."
        checks = "the model passes every check" if self.mended else "the model still fails a check"
        calls = "".join(f", and the call is {_in_words(call)}" for call in self.calls.values())
        return f"With {self.keys}, {checks}{calls}{f', but {self.obstacle}' if self.obstacle else ''}."


def _in_words(call: Call) -> str:
    return f"{call.decision} ({call.statistic} is {number(call.value)})"


def is_astray(checks: Sequence[PredictiveCheck]) -> bool:
    return any(check.failed and check.fault == "shape" for check in checks)


def first_mend(problem: Regression, checks: Sequence[PredictiveCheck]) -> Mend | None:
    return mend_for(problem, [check.fault for check in checks if check.cause])


def follow_up(
    problem: Regression, checks: Sequence[PredictiveCheck], rule: Decision | None, seed: int, progress: Progress | None
) -> FollowUp | None:
    """One fault after another, until none is left that a model can mend."""
    mends, lost, found = list[Mend](), list[str](), None
    while (mend := first_mend(problem, checks)) and mend not in mends:
        mends.append(mend)
        try:
            problem, dropped = mended(problem, mend)
        except InputError as error:
            return FollowUp(mends, lost, obstacle=f"it cannot be fitted: {str(error).rstrip('.')}")
        lost += dropped
        unread = _unread(rule, problem)
        fit = first_trusted(Task(Sample, problem, None if unread else rule, seed, progress), None, Request({}))
        if not (fit.trusted and fit.origin):
            return FollowUp(mends, lost, obstacle="no fit can be trusted")
        checks = predictive_checks(problem, fit.origin.record)
        found = FollowUp([*mends], [*lost], fit, unread, checks)
    return found


def _unread(rule: Decision | None, problem: Regression) -> str | None:
    try:
        if rule:
            rule.quantities(problem.outline)
    except InputError:
        return "the rule names a quantity that such a model does not have"
    return None
