"""The statistics, through the same function that judges real runs."""

import math
import random
from fractions import Fraction

import pytest

from tapecheck.evals import results
from tapecheck.evals.figures import sign_test, wilson
from tapecheck.evals.verdict import judge

COVERAGE = results.CaseCoverage(categories={}, labels={}, input_lengths={}, unverified=[], stale=[], stale_after_days=1)
BASELINE = results.BaselineInfo(time="2030", prompt_version=None, models=[], removed=0)
ATTEMPTS = {
    True: results.CaseAttempt(outcome="passed"),
    False: results.CaseAttempt(outcome="failed"),
    None: results.CaseAttempt(outcome="unchecked"),
}


def judged(before, now, least=None):
    """Each side has a list of passes for each case."""
    cases = [
        results.CaseResult.model_construct(
            id=str(number),
            number=number,
            category="",
            variables={},
            attempts=[ATTEMPTS[passed] for passed in new],
            baseline=[ATTEMPTS[passed] for passed in old],
            paired=[passed for passed in new if passed is not None],
        )
        for number, (old, new) in enumerate(zip(before, now, strict=True))
    ]
    about = {"name": "s", "digest": "", "prompt_version": None, "asked_model": None, "repeat": 1}
    suite = results.SuiteInfo(cases=len(cases), min_pass_rate=least, significance=0.05, **about)
    head = {"mode": "eval", "verdict": "ok", "time": "2030", "source": "live"}
    report = results.EvalReport(suite=suite, baseline=BASELINE, coverage=COVERAGE, cases=cases, **head)
    judge(report)
    return report


def alarm_rate(chances_before, chances_now, repeats=(1, 1), runs=300):
    rng = random.Random(7)

    def run(chances, times):
        return [[rng.random() < chance for _ in range(times)] for chance in chances]

    reports = (judged(run(chances_before, repeats[0]), run(chances_now, repeats[1])) for _ in range(runs))
    return sum(report.verdict == "breaking" for report in reports) / runs


@pytest.mark.parametrize(
    ("chances", "repeats"),
    [
        ([0.95] * 200, (1, 1)),
        ([1.0] * 160 + [0.6] * 40, (1, 1)),
        ([0.9] * 60, (3, 3)),
        ([0.9] * 60, (1, 5)),
    ],
    ids=["even noise", "a few hard cases", "repeats", "more repeats than the baseline"],
)
def test_an_unchanged_noisy_model_rarely_raises_an_alarm(chances, repeats, record_property):
    rate = alarm_rate(chances, chances, repeats)
    record_property("false alarms", rate)
    assert rate <= 0.05


def test_a_drop_from_95_to_80_percent_is_caught(record_property):
    rate = alarm_rate([0.95] * 200, [0.8] * 200)
    record_property("caught", rate)
    assert rate >= 0.9


@pytest.mark.parametrize(("flips", "verdict"), [(1, "ok"), (4, "ok"), (5, "breaking"), (20, "breaking")])
def test_flips_among_200_cases(flips, verdict):
    assert judged([[True]] * 200, [[False]] * flips + [[True]] * (200 - flips)).verdict == verdict


def test_an_improvement_is_no_failure():
    assert judged([[False]] * 30, [[True]] * 30).verdict == "ok"


def test_repeats_of_one_case_are_one_flip():
    report = judged([[True] * 50] * 20, [[False] * 50] + [[True] * 50] * 19)
    assert (report.verdict, report.flips.p_value, report.pass_rate.cases) == ("ok", 0.5, 20)


def test_a_rate_at_the_minimum_passes():
    now = [[True]] * 7 + [[False]] * 3
    assert judged(now, now, least=0.7).verdict == "ok"
    assert judged(now, now, least=0.71).verdict == "breaking"


def test_an_incomplete_run_fails_only_if_the_rest_could_not_save_it():
    before = [[False]] * 10
    assert judged(before, [[False]] * 2 + [[None]] * 8, least=0.8).verdict == "inconclusive"
    assert judged(before, [[False]] * 3 + [[None]] * 7, least=0.8).verdict == "breaking"


@pytest.mark.parametrize(("worse", "better"), [(0, 0), (5, 0), (0, 5), (9, 3), (700, 650)])
def test_the_sign_test_is_the_binomial_tail(worse, better):
    flips = worse + better
    tail = Fraction(sum(math.comb(flips, count) for count in range(worse, flips + 1)), 2**flips)
    assert sign_test(worse, better) == pytest.approx(float(tail))


def test_wilson_intervals():
    assert wilson(81 / 263, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert wilson(1, 20) == pytest.approx((0.8389, 1), abs=1e-4)
