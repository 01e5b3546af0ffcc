"""Counts reviewers' labels, and how far they agree. Labels change no observed figure."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

from pydantic import BaseModel, Field

from memkit.config.rubric import UNSURE, criterion_question
from memkit.models.run import Judgement, Run
from memkit.scoring.criteria import passes
from memkit.storage.journal import Label

OBSERVED = "memkit's observation"


class LabelCounts(BaseModel, frozen=True):
    reviewer: str
    reviewer_kind: str
    subject: str  # a condition or a control
    question: str
    answers: dict[str, int]
    not_blind: int  # answers on runs whose evidence gave the condition away


class Agreement(BaseModel, frozen=True):
    question: str
    reviewers: tuple[str, str]
    n: int  # runs on which neither was unsure
    agreed: int
    kappa: float | None  # Cohen's; None if chance alone would have made them agree
    inferred: int = 0  # those of the n runs in which memkit's own value was inferred, not observed


class Reviewed(BaseModel, frozen=True):
    labels: list[LabelCounts] = Field(default_factory=list)
    agreement: list[Agreement] = Field(default_factory=list)


def with_reviewed_criteria(runs: Sequence[Run], labels: Sequence[Label]) -> list[Run]:
    """Decides each undecided criterion on which all reviewers agree. Observed results never change."""
    answers: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for label in labels:
        answers[label.run_id, label.question][label.who] = label.answer

    def decided(run: Run, one: Judgement) -> Judgement:
        given = set(answers[run.run_id, criterion_question(run.task, one.id)].values()) - {UNSURE}
        if one.holds is not None or len(given) != 1:
            return one
        return one.model_copy(update={"holds": given == {"yes"}, "evidence": "by review", "reviewed": True})

    def completed(run: Run) -> Run:
        criteria = [decided(run, one) for one in run.criteria]
        passed = passes(run.passed, [one.holds for one in criteria]) if run.undecided else run.passed
        return run.model_copy(update={"criteria": criteria, "passed": passed})

    return [completed(run) if run.criteria else run for run in runs]


def summarise_labels(labels: Sequence[Label], runs: Sequence[Run]) -> Reviewed:
    by_id = {run.run_id: run for run in runs}
    latest = {(one.who, one.question, one.run_id): one for one in labels if one.run_id in by_id}
    cells: defaultdict[tuple[str, str, str], list[Label]] = defaultdict(list)
    answers: defaultdict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    for label in latest.values():
        run = by_id[label.run_id]
        cells[label.who, label.question, run.control or run.condition].append(label)
        answers[label.question].setdefault(label.who, {})[label.run_id] = label.answer
    if "applicability" in answers:
        answers["applicability"][OBSERVED] = {
            run.run_id: run.applicability for run in runs if run.applicability
        }
    counts = [
        LabelCounts(
            reviewer=own[0].reviewer,
            reviewer_kind=own[0].reviewer_kind,
            subject=subject,
            question=question,
            answers=dict(sorted(Counter(label.answer for label in own).items())),
            not_blind=sum(not label.blind for label in own),
        )
        for (_, question, subject), own in sorted(cells.items())
    ]
    inferred = {run.run_id for run in runs if run.applicability_source == "inferred"}
    pairs = (
        _agreement(
            question, (first, second), given[first], given[second], inferred if second == OBSERVED else ()
        )
        for question, given in answers.items()
        for first, second in combinations(given, 2)
    )
    return Reviewed(labels=counts, agreement=[pair for pair in pairs if pair.n])


def _agreement(
    question: str,
    reviewers: tuple[str, str],
    first: Mapping[str, str],
    second: Mapping[str, str],
    inferred: Collection[str] = (),
) -> Agreement:
    shared = [run for run in first.keys() & second.keys() if UNSURE not in (first[run], second[run])]
    pairs = [(first[run], second[run]) for run in shared]
    n, agreed = len(pairs), sum(one == other for one, other in pairs)
    used = Counter(one for one, _ in pairs)
    by_chance = sum(used[other] for _, other in pairs)
    kappa = (n * agreed - by_chance) / (n * n - by_chance) if by_chance < n * n else None
    return Agreement(
        question=question,
        reviewers=reviewers,
        n=n,
        agreed=agreed,
        kappa=kappa,
        inferred=sum(run in inferred for run in shared),
    )
