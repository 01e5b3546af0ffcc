"""Effort as an outcome. Each study here is made up, with a known answer."""

import json
import random
from pathlib import Path

import pytest

import memkit


def study(own, baseline=lambda task, repetition: {}, tasks=30, **settings):
    """`own` and `baseline` give a run's columns. Its tokens are a multiple of what the task usually takes."""
    draw, rows = random.Random(0), []
    for task in range(tasks):
        for repetition in range(1, 6):
            for name, columns in (("no-memory", baseline), ("with-memory", own)):
                row = {"task": f"t{task}", "condition": name, "split": "holdout", "passed": True, "tokens": 1}
                row |= {"repetition": repetition, **columns(task, repetition)}
                usual = (20_000 + 1000 * task) * draw.lognormvariate(0, 0.05)
                rows.append(row | {"tokens": row["tokens"] and round(row["tokens"] * usual)})
    rows = [row | {"settings": settings} for row in rows] if settings else rows
    Path("rows.json").write_text(json.dumps(rows))
    return memkit.build_report(memkit.import_runs("rows.json", "study").study)


@pytest.mark.parametrize(
    ("ratio", "verdict"), [(0.5, "saves"), (2, "costs"), (1, "no-meaningful-difference"), (None, "withheld")]
)
def test_the_summary_always_states_the_verdict_on_effort(ratio, verdict):
    report = study(lambda *_: {"tokens": ratio})
    (one,) = report.comparisons
    assert one.effort_verdict == verdict and one.effort.ratio == (ratio and pytest.approx(ratio, rel=0.03))
    said = f"{one.effort.ratio:.2f} times the tokens" if ratio else "no verdict on effort"
    assert said in " ".join(report.summary)
    assert report.answer[0].startswith("Every run passed") and report.headline.startswith("Every run passed")
    assert report.recommendation.intent == "collect_more_data"  # the study decides on the pass rate


def test_quick_failures_are_no_saving():
    report = study(lambda _, repetition: {"passed": False, "tokens": 0.1} if repetition < 4 else {})
    (one,) = report.comparisons
    assert one.effort.ratio < 0.2 and one.effort_verdict == "inconclusive"
    assert "failing quickly is no saving" in " ".join(report.summary)


def test_missing_usage_is_no_saving():
    """The dear runs have no figure."""
    report = study(lambda _, repetition: {"tokens": 0.5 if repetition < 3 else None})
    assert report.comparisons[0].effort_verdict == "withheld" and report.ranking[0].tokens_ratio in (None, 1)


def test_a_few_large_runs_that_reverse_the_total_are_no_saving():
    report = study(lambda _, repetition: {"tokens": 0.7 if repetition > 1 else 10})
    (one,) = report.comparisons
    assert one.effort.ratio < 0.8 and one.effort.total_ratio > 2 and one.effort_verdict == "inconclusive"
    assert f"({one.effort.total_ratio:.2f} in total), which does not count" in " ".join(report.answer)


def test_what_the_memory_system_used_is_charged():
    (one,) = study(lambda *_: {"tokens": 0.5, "memory_tokens": 60_000}).comparisons
    assert one.effort_verdict == "costs"


def test_a_saving_is_recommended_if_the_pass_rate_is_no_worse():
    report = study(lambda *_: {"tokens": 0.5}, decide_on="tokens")
    assert (report.recommendation.intent, report.decision_stable) == ("deploy", True)
    assert report.ranking[0].condition == "with-memory"


def test_a_saving_is_not_recommended_while_the_pass_rate_could_be_worse():
    report = study(lambda *_: {"tokens": 0.5}, tasks=8, decide_on="tokens")
    assert report.comparisons[0].effort_verdict == "saves"
    assert report.recommendation.intent == "collect_more_data" and "no worse" in report.answer[-1]


def test_a_saving_at_a_lower_pass_rate_is_advised_against():
    report = study(lambda _, repetition: {"tokens": 0.5, "passed": repetition > 2}, decide_on="tokens")
    assert report.recommendation.intent == "do_not_deploy" and report.ranking[0].condition == "no-memory"


def test_a_saving_on_cheap_tasks_alone_is_given_with_its_total():
    def costs(share):
        return lambda task, _: {"cost_usd": 100 if task < 2 else share * (0.1 + task / 1000)}

    report = study(costs(0.5), costs(1), decide_on="cost")
    assert "saved 48% of the cost on a typical task (1% in total)" in " ".join(report.answer)
    assert any("but 1% in total" in text for text in report.warnings)


def test_a_higher_cost_is_in_the_answer_also_if_tokens_decide():
    report = study(
        lambda *_: {"tokens": 0.5, "cost_usd": 0.5}, lambda *_: {"cost_usd": 0.1}, decide_on="tokens"
    )
    assert "of the tokens, but at 5.00 times the cost." in " ".join(report.answer)
    assert "with-memory costs more" in report.headline and "Despite its saving" in str(report.warnings)
