"""A program that calls the release's functions and classes keeps working."""

import pytest

import memkit
from tests.release import recorded
from tests.release.surface import REQUIRED, arguments, public

API = recorded.load("api")


def test_every_name_is_still_public():
    assert [name for name in API["names"] if name not in memkit.__all__ or not hasattr(memkit, name)] == []
    assert issubclass(memkit.MemkitError, Exception)


@pytest.mark.parametrize("name", API["calls"])
def test_a_call_takes_its_arguments_and_needs_no_more(name):
    old, new = API["calls"][name], arguments(public(name))
    now = {argument: (place, kind, default) for place, (argument, kind, default) in enumerate(new)}
    for place, (argument, kind, default) in enumerate(old):
        if kind == "VAR_KEYWORD":
            assert new[-1][1] == kind
            continue
        new_place, new_kind, new_default = now.pop(argument)
        assert new_kind in (kind, "POSITIONAL_OR_KEYWORD"), argument
        assert kind == "KEYWORD_ONLY" or new_place == place, argument
        assert default in (REQUIRED, new_default), argument
    assert all(kind.startswith("VAR_") or default != REQUIRED for _, kind, default in now.values()), now


def check_construction(cls, defaults, values):
    """By really constructing it, since a field may be renamed and keep an alias."""
    whole = cls(**values)
    assert {key: getattr(whole, key) for key in values} == values
    least = cls(**{key: values[key] for key in values if defaults[key] == REQUIRED})
    # The default of a nested model is told by its type, whose name is not public.
    plain = {key: value for key, value in defaults.items() if value != REQUIRED and "=" not in value}
    assert {key: repr(getattr(least, key)) for key in plain} == plain


@pytest.mark.parametrize("name", API["dataclasses"])
def test_a_dataclass_is_made_by_keyword_and_by_position(name):
    values = {key: f"the {key}" for key in API["dataclasses"][name]}
    check_construction(public(name), API["dataclasses"][name], values)
    by_position = public(name)(*values.values())
    assert {key: getattr(by_position, key) for key in values} == values


def test_results_have_their_attributes_and_can_be_made_from_them(tmp_path):
    home = recorded.unpack("reviewed", tmp_path)
    study, protocol = memkit.open_study(home / "study"), memkit.load_protocol(home / "protocol.toml")
    results = {
        "Assessment": memkit.assess(study),
        "Plan": memkit.plan_study(protocol),
        "Proof": memkit.check_fixture(home / "fixtures/widget", repeat=1),
        "Report": memkit.build_report(study),
        "Run": study.runs()[0],
        "Transcript": memkit.read_transcript([recorded.unpack("by-hand", tmp_path) / "session.jsonl"]),
    }
    for name, result in results.items():
        assert isinstance(result, public(name))
        defaults = API["models"][name]
        check_construction(public(name), defaults, {key: getattr(result, key) for key in defaults})
    assert results["Proof"].ok and results["Run"].graded
    assert results["Transcript"].usage.output_tokens and results["Transcript"].tool_calls[0].name
    cells = [(cell.task, cell.condition, cell.passed, cell.graded) for cell in results["Report"].tasks]
    assert cells == [("widget", "with-memory", 1, 1), ("widget", "stale-memory", 0, 1)]
    assert [fixture.task for fixture in protocol.fixtures] == ["widget"]
    assert study.runs(sharing=True) == study.runs()
    assert study.run(results["Run"].run_id) == results["Run"]


@pytest.mark.parametrize("name", ["Agent", "MemorySystem"])
def test_a_subclass_inherits_its_keys(name):
    own = type(
        "Own", (public(name),), {"__module__": __name__, "version": lambda *_: "", "launch": lambda *_: None}
    )
    defaults, sample = API["models"][name], own(kind="own")
    given = {key: getattr(sample, key) for key in defaults} | {"file": "NOTES.md"}
    check_construction(own, defaults, {key: given[key] for key in defaults})


def test_a_review_goes_on(tmp_path):
    review = memkit.Review(recorded.unpack("reviewed", tmp_path) / "study", "first", "model")
    items = review.open_items()
    assert [[question.id for question in item.questions] for item in items] == [["effect"]] * 2
    assert review.evidence(items[0]).text
    review.answer(items[0], "effect", "unsure", note="scripted")
    assert [item.code for item in review.open_items()] == [items[1].code]
