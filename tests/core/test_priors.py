import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_models as ppl
from ppl_models.core.prior_text import parse_prior
from ppl_models.core.text import number


@pytest.mark.parametrize(
    ("text", "prior"),
    [
        ("normal(-2, 0.5)", ppl.Normal(-2, 0.5)),
        (" LogNormal( log(5), .8 ) ", ppl.LogNormal(math.log(5), 0.8)),
        ("halfnormal(1e-3)", ppl.HalfNormal(0.001)),
        ("student_t(7, 0, scale=2.5)", ppl.StudentT(7, 0, 2.5)),
        ("range(1, 25, median=5)", ppl.Range(1, 25, 5)),
        ("log(2)", math.log(2)),
        (1, 1.0),
    ],
)
def test_text_is_parsed(text, prior):
    assert parse_prior(text) == prior


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nromal(0, 1)", "Did you mean 'normal'"),
        ("normal(0)", r"normal\(mean, sd\)"),
        ("normal(0, 0)", "positive"),
        ("normal(0, 1e999)", "neither"),
        ("lognormal(log(0), 1)", "positive"),
        ("__import__('os').getcwd()", "family"),
        ("range(3, 1)", "lower < median < upper"),
        (True, "neither"),
        (math.nan, "neither"),
    ],
)
def test_bad_priors_are_refused_with_the_parameter(text, cause):
    with pytest.raises(ppl.InputError, match=f"'x'.*{cause}"):
        ppl.Logistic(outcome="y", priors={"x": text})


@given(st.floats(-1e90, 1e90), st.floats(1e-90, 1e90))
def test_the_text_form_loses_nothing(mean, sd):
    assert parse_prior(str(ppl.Normal(mean, sd))) == ppl.Normal(mean, sd)


@pytest.mark.parametrize("positive", [True, False])
@pytest.mark.parametrize("median", [None, 4.2, 4.6])
def test_an_experts_range_holds_95_percent(positive, median):
    prior = ppl.Range(2, 7.5, median).prior(positive).distribution()
    assert prior.cdf(7.5) - prior.cdf(2) == pytest.approx(0.95)
    assert prior.median() == pytest.approx(median or (15**0.5 if positive else 4.75))


def test_a_lopsided_range_is_refused_rather_than_bent():
    with pytest.raises(ppl.InputError, match=r"middle at 4\.47"):
        ppl.Range(1, 20, 15).prior(positive=True)


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [(3.14e-9, None, "3.14e-09"), (1000.352, 0.14, "1000.35"), (0.41368, None, "0.414"), (math.inf, None, "inf")],
)
def test_numbers_keep_their_significant_digits(value, spread, text):
    assert number(value, spread) == text
