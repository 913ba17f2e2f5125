"""A benchmark's findings in words, and its methods paragraph."""

from collections.abc import Iterable

import pandas as pd

from ppl_models.checks import distances
from ppl_models.checks.agreement import Tolerances
from ppl_models.core import in_words, number
from ppl_models.report.page import Answer, Answers, Block, Tone
from ppl_models.studies.benchmarks.findings import Findings
from ppl_models.studies.benchmarks.runs import FAILED, NOT_APPLICABLE, TIMED_OUT

PHRASES = {
    "agrees": "Agrees on",
    "differs": "Differs on",
    "inconclusive": "Open on",
    FAILED: "Failed on",
    TIMED_OUT: "Timed out on",
    NOT_APPLICABLE: "Cannot run",
}


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def first_screen(findings: Findings) -> list[Block | None]:
    return [_cheapest(findings), _without_reference(findings), _own_diagnostics(findings), _decisions(findings)]


def _grouped(pairs: Iterable[tuple[str, str]]) -> str:
    """a on x and y; b on z."""
    groups: dict[str, list[str]] = {}
    for name, problem in dict.fromkeys(pairs):
        groups.setdefault(name, []).append(problem)
    return "; ".join(f"{name} on {in_words(problems)}" for name, problems in groups.items())


def _where(runs: pd.DataFrame) -> str:
    return _grouped(zip(runs["engine"], runs["problem"], strict=True))


def _cheapest(findings: Findings) -> Answer:
    question, problems = "Which method is the cheapest that agrees?", list(findings.problems)
    each = [(next(iter(findings.agreeing([problem])), "none"), problem) for problem in problems]
    by_problem = f" The cheapest for each: {_grouped(each)}." if len(problems) > 1 else ""
    if everywhere := findings.agreeing(problems):
        seconds = number(sum(findings.seconds(problem, everywhere[0]) for problem in problems), digits=2)
        detail = f"It agrees with every seed{' on every problem' * (len(problems) > 1)}, and takes {seconds} s in all."
        return Answer(question, everywhere[0], "good", detail + by_problem)
    somewhere = any(findings.agreeing([problem]) for problem in problems)
    detail = "No method was shown to agree with every seed" + " on every problem" * somewhere
    return Answer(
        question, "It depends on the problem" if somewhere else "None", "doubt", f"{detail}.{by_problem * somewhere}"
    )


def _without_reference(findings: Findings) -> Answer | None:
    objections = {
        name: each.reference.objection for name, each in findings.problems.items() if each.reference.objection
    }
    if not objections:
        return None
    detail = " ".join(f"{name}: {objection}" for name, objection in objections.items())
    return Answer("Does every problem have a reference?", "No", "bad", f"Nothing can agree without one. {detail}")


def _own_diagnostics(findings: Findings) -> Answer | None:
    question, wrong = "Did their own diagnostics catch the errors?", findings.judged.query("verdict == 'differs'")
    if wrong.empty:
        return None
    missed = wrong[wrong["passed"]]
    among = f"of the {counted(len(wrong), 'run')} that differ and have diagnostics"
    if missed.empty:
        return Answer(question, "Yes", "good", f"None {among} passed them.")
    return Answer(question, "No", "bad", f"{len(missed):,} {among} passed them: {_where(missed)}.")


def _decisions(findings: Findings) -> Answer | None:
    question, deciding = "Did a decision flip?", findings.table[findings.table["flips"].notna()]
    if deciding.empty:
        return None
    flipped, runs = deciding[deciding["flips"]], f"{counted(len(deciding), 'run')} that made a clear decision"
    if flipped.empty:
        return Answer(question, "No", "good", f"In none of the {runs}.")
    return Answer(question, "Yes", "bad", f"In {len(flipped):,} of the {runs}: {_where(flipped)}.")


def by_engine(findings: Findings) -> Answers:
    answers = []
    for engine in findings.engines:
        where = {verdict: findings.problems_where(engine, verdict) for verdict in PHRASES}
        detail = " ".join(f"{PHRASES[verdict]} {in_words(names)}." for verdict, names in where.items() if names)
        agreed, tried = len(where["agrees"]), len(findings.problems) - len(where[NOT_APPLICABLE])
        tone: Tone = "plain" if not tried else "good" if agreed == tried else "doubt" if agreed else "bad"
        answers.append(Answer(engine, f"agrees on {agreed} of {tried}" if tried else NOT_APPLICABLE, tone, detail))
    return Answers(answers)


def methods(findings: Findings, seed: int, seeds: int, limit: float | None, on_dask: bool) -> str:
    """Hardware and versions are those of the runs themselves, which a resumed benchmark may have made earlier."""
    ran = [row for row in findings.rows if "hardware" in row]
    hardware = dict.fromkeys(str(row["hardware"]) for row in ran)
    software = dict.fromkeys(f"{name} {version}" for row in ran for name, version in dict(row["versions"]).items())  # type: ignore[call-overload]
    which_seeds = f"seed {seed}" if seeds == 1 else f"seeds {seed} to {seed + seeds - 1}"
    sentences = [
        f"We ran {counted(len(findings.entries), 'method')} ({in_words(findings.engines)}) on "
        f"{counted(len(findings.problems), 'problem')}, with {which_seeds}.",
        "Methods had their default settings, but for those stated after an @. Unless its draws were fixed, a method "
        "took more while its verdict was open, and a sampler also until its Monte Carlo errors were small.",
        f"A run was stopped after {limit:g} s." if limit else "",
        "Each run was compared with one reference for its problem, whose source and checks are in the table of "
        "references.",
        f"A run agrees if the 95% Monte Carlo interval of every gap lies within its tolerance "
        f"({_tolerances(findings)}; those of the tails and of combinations of parameters follow from these), and "
        "differs if a gap lies clearly outside. A method agrees on a problem only if it does so with every seed.",
        "The KL divergence is the log evidence, by bridge sampling from the reference, less the ELBO.",
        f"The sliced Wasserstein-1 distance ({distances.SLICES} directions) and the classifier's score (the held-out "
        f"accuracy of a network with two hidden layers of {distances.HIDDEN} units) use up to {distances.DRAWS:,} "
        "draws of each side, in coordinates in which the reference has unit covariance. Their values for exact draws "
        "come from another part of the reference.",
        "Times are by the wall clock. They and the counts of evaluations include finding a start, warm-up, discarded "
        "attempts and importance weights; compiling is given apart, and judging is left out. A method that imports or "
        "compiles for itself does so on its own time.",
        f"The runs had {in_words(hardware)}." if ran else "",
        "They ran on Dask, where runs may have shared those cores." if on_dask else "",
        f"The software was {in_words(software)}." if ran else "",
    ]
    return " ".join(filter(None, sentences))


def _tolerances(findings: Findings) -> str:
    def stated(each: Tolerances) -> str:
        ends = f"{each.interval:g} sd for each end of the 95% interval"
        return f"{each.mean:g} sd for a mean, a factor of {each.sd:g} for an sd and {ends}"

    pairs = [(stated(problem.tolerances), name) for name, problem in findings.problems.items()]
    return pairs[0][0] if len(dict(pairs)) == 1 else _grouped(pairs)
