"""What a report says of runs whose group or split memkit had to work out."""

from collections.abc import Iterator, Sequence

from memkit.analysis.groups import Group
from memkit.models.setups import Setup
from memkit.words import few, plural


def placement_warnings(groups: Sequence[Group]) -> Iterator[str]:
    for group in groups:
        if group.unclear:
            yield (
                f"The agent, model or protocol is missing for {plural(len(group.runs), 'imported run')}, and "
                f"several would fit. Such runs are reported separately ({group.label}), so the other groups "
                "may lack some of theirs. Fill in the names and import the file again."
            )
        elif _model_is_a_guess(group, groups) and (count := _without_model(group)):
            yield (
                f"The model is unknown for {plural(count, 'run')} counted under {group.model}. Each such run "
                "is counted with the run before it, which may have had another model."
            )
        if group.source != "import":
            continue
        named = Setup(group.agent, group.model, group.fingerprint)
        for key, name in named._asdict().items():
            blank = sum(not getattr(Setup.named_by(vars(run)), key) for run in group.runs)
            if name and blank and not (key == "model" and _model_is_a_guess(group, groups)):
                yield (
                    f"The {key} is missing for {plural(blank, 'imported run')}. Such runs are counted under "
                    f"{name}, the only one that fits. If that is wrong, fill it in and import the file again."
                )
        stated = {run.task for one in groups for run in one.runs if run.source == "import" and run.split}
        if "holdout" in group.splits.values() and (tasks := [t for t in group.splits if t not in stated]):
            yield f"These imported tasks have no split, so they count as dev, not holdout: {few(tasks)}."


def placement_notes(groups: Sequence[Group]) -> Iterator[str]:
    for group in (one for one in groups if one.source == "run" and not _model_is_a_guess(one, groups)):
        if count := _without_model(group):
            yield f"{plural(count, 'run')} did not report a model. Such runs are counted under {group.model}."


def _without_model(group: Group) -> int:
    return sum(run.graded and run.model != group.model for run in group.runs)


def _model_is_a_guess(group: Group, groups: Sequence[Group]) -> bool:
    """Whether the group's runs were made by memkit, and the same protocol has runs of other models."""
    alike = sum(
        (one.source, one.agent, one.fingerprint) == (group.source, group.agent, group.fingerprint)
        for one in groups
    )
    return alike > 1 and any(run.memkit_version for run in group.runs)
