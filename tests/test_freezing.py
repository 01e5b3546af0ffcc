"""A study freezes, and each run records, what that run's own condition used."""

import hashlib
import json
import sys
import venv

import pytest

import memkit
from memkit.config.user_code import code_of
from memkit.executors.dask.package import facts_of
from memkit.memory.systems import solutions
from memkit.sandbox.local import Local
from memkit.sandbox.view import build_view
from memkit.session.settings import StudySettings
from tests.lab import SOLVE, cli, contents, write
from tests.user_modules import modules  # noqa: F401

# ruff: noqa: F811

LIBRARY = {
    "site-packages/my_library.py": "",
    "site-packages/my_library-1.0.dist-info/METADATA": "Name: my-library\nVersion: 1.0\n",
    "site-packages/my_library-1.0.dist-info/RECORD": "my_library.py,,\n",
}
CLASSES = {
    "my_memory.py": """import os
import memkit, my_library
from my_parts.base import Pages

class Wiki(Pages):
    style: str = os.environ.get("WIKI_STYLE", "plain")

class Helped(Wiki):
    has_helper = True
""",
    "my_parts/__init__.py": "",
    "my_parts/base.py": """import memkit

class Pages(memkit.MemorySystem):
    def deliver(self, records):
        from . import text
        return memkit.Delivery({record.path: text.of(record) for record in records})
""",
    "my_parts/text.py": "def of(record):\n    return record.file_text\n",
    "my_parts/unused.py": "",
    "my_agent.py": """import memkit

class Mine(memkit.Agent):
    def programs(self, protocol_folder):
        return [protocol_folder / "bin/mine"]

    def version(self, protocol_folder):
        return "1"

    def launch(self, brief):
        return memkit.Launch([str(brief.protocol_folder / "bin/mine")], brief.task.prompt)
""",
    "my_sandbox.py": """import memkit

class Box(memkit.Sandbox):
    def wrap(self, command):
        return command.arguments
""",
    **LIBRARY,
}
WIKI = {"kind": "my_memory:Wiki"}
ALL_OWN = {"memory": WIKI, "agent": {"kind": "my_agent:Mine"}, "sandbox": "my_sandbox:Box"}


@pytest.fixture(autouse=True)
def classes(lab, modules):
    modules.save(CLASSES)
    write(lab.root, {"bin/mine": f"#!/bin/sh\n{SOLVE}\n"})


def version_of(text):
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def refusal(lab, **settings):
    before = contents(lab.out)
    with pytest.raises(memkit.MemkitError, match="takes no more runs") as refused:
        lab.run(repetitions=2, **settings)
    assert contents(lab.out) == before
    return str(refused.value)


def test_an_edit_to_any_code_of_a_users_class_is_refused_and_named(lab, modules, monkeypatch):
    lab.run(**ALL_OWN)
    for file, owner, part in [
        ("my_memory.py", "memory system of no-memory", "module my_memory"),
        ("my_parts/__init__.py", "memory system of no-memory", "module my_parts"),
        ("my_parts/base.py", "memory system of no-memory", "module my_parts.base"),
        ("my_parts/text.py", "memory system of no-memory", "module my_parts.text"),
        ("my_agent.py", "agent", "module my_agent"),
        ("my_sandbox.py", "sandbox", "module my_sandbox"),
    ]:
        modules.save({file: CLASSES[file] + "EDITED = True\n"})
        assert f"the code of the {owner} differs in the {part}." in refusal(lab, **ALL_OWN)
        assert any(f"the {part} differs" in one for one in memkit.build_report(lab.out).warnings)
        modules.save(CLASSES)

    modules.edit("site-packages/my_library-1.0.dist-info/METADATA", "1.0", "2.0")
    write(lab.root, {"bin/mine": "#!/bin/sh\n"})
    monkeypatch.setenv("WIKI_STYLE", "terse")
    said = refusal(lab, **ALL_OWN)
    assert all(one in said for one in ("my-library (it was 1.0)", "the program mine", "the setting 'style'"))


def test_what_does_not_change_the_code_is_no_obstacle(lab, modules, monkeypatch):
    lab.run(**ALL_OWN)
    modules.save({"my_parts/unused.py": "EDITED = True\n"})
    modules.save({"my_memory.py": "\ufeff" + CLASSES["my_memory.py"].replace("\n", "\r\n")})
    moved = modules.root.rename(modules.root.with_name("moved"))
    monkeypatch.setattr(sys, "path", [str(moved), str(moved / "site-packages"), *sys.path])
    first, second = lab.run(repetitions=2, **ALL_OWN)
    assert second.passed and first.protocol_fingerprint == second.protocol_fingerprint
    assert not any("out of date" in one for one in memkit.build_report(lab.out).warnings)


def test_two_studies_of_different_code_have_different_fingerprints(lab, modules):
    (first,) = lab.run(memory={"kind": "my_memory:Helped"})
    modules.edit("my_parts/text.py", "file_text", "markdown")
    lab.out = lab.root / "second"
    (second,) = lab.run(memory={"kind": "my_memory:Helped"})
    assert first.protocol_fingerprint != second.protocol_fingerprint
    assert first.settings["condition"]["memory_code"] != second.settings["condition"]["memory_code"]


def test_a_class_that_never_worked_may_be_corrected_once(lab, modules):
    settings = {
        "conditions": ["no-memory", "own"],
        "condition": {"own": {"records": ["lesson"], "memory": WIKI}},
    }
    modules.edit("my_parts/text.py", "file_text", "misspelt")
    assert [run.status for run in lab.run(**settings)] == ["completed", "infra-error"]
    modules.save(CLASSES)
    runs = memkit.run_study(lab.path, lab.out, retry_errors=True).runs()
    assert runs[-1].status == "completed" and len({run.protocol_fingerprint for run in runs}) == 1
    modules.edit("my_parts/text.py", "file_text", "markdown")
    assert "the memory system of own" in refusal(lab, **settings)


def test_a_python_that_still_holds_the_old_code_adds_no_runs(lab, modules):
    code_of(memkit.load_protocol(lab.protocol(memory=WIKI)))
    write(modules.root, {"my_memory.py": CLASSES["my_memory.py"] + "EDITED = True\n"})
    with pytest.raises(memkit.MemkitError, match="my_memory was edited after this Python imported it"):
        lab.run(memory=WIKI)
    assert not lab.out.exists()


def test_a_study_that_froze_no_code_resumes_and_freezes_it_from_then_on(lab, modules):
    lab.run(memory=WIKI)
    manifest = json.loads((lab.out / "study.json").read_text())
    del manifest["code"], manifest["other_conditions"]
    write(lab.out, {"study.json": json.dumps(manifest)})
    fingerprint = memkit.build_report(lab.out).protocol_fingerprint
    modules.edit("my_parts/text.py", "file_text", "markdown")
    assert lab.run(memory=WIKI, repetitions=2)[1].protocol_fingerprint == fingerprint
    modules.save(CLASSES)
    assert "my_parts.text" in refusal(lab, memory=WIKI)


def test_a_session_by_hand_is_finished_only_with_the_class_that_prepared_it(lab, modules):
    prepared = memkit.prepare_run(lab.protocol(memory=WIKI), lab.out, workspaces="desk")
    modules.edit("my_parts/text.py", "file_text", "markdown")
    with pytest.raises(memkit.MemkitError, match=r"my_parts\.text"):
        memkit.finish_run(lab.out, prepared.run_id)
    modules.save(CLASSES)
    assert memkit.finish_run(lab.out, prepared.run_id).graded


def test_a_worker_with_other_code_does_not_match(lab, modules):
    def facts():
        protocol = memkit.load_protocol(lab.protocol(**ALL_OWN))
        return facts_of(StudySettings(protocol, [], [], Local(build_view(())), lab.root))

    before = facts()
    modules.edit("my_sandbox.py", "command.arguments", "['nice', *command.arguments]")
    assert [what for what, value in facts().items() if value != before[what]] == ["the code of the sandbox"]


@pytest.mark.parametrize(
    ("command", "file"),
    [
        (["env/bin/python", "-m", "my_tool"], "source/src/my_tool/core.py"),
        (["env/bin/tool"], "source/src/my_tool/core.py"),
        ([sys.executable, "tool/main.py"], "tool/parts/deep.py"),
        (["tool/main.js"], "tool/parts/store.js"),
        (["sh", "tool/main.sh"], "tool/parts/more.sh"),
    ],
)
@pytest.mark.parametrize("table", ["agent", "memory"])
def test_the_code_that_a_command_loads_is_frozen(lab, command, file, table):
    venv.create(lab.root / "env", symlinks=True)
    (packages,) = lab.root.glob("env/lib/*/site-packages")
    origin = {"url": (lab.root / "source").as_uri(), "dir_info": {"editable": True}}
    write(packages, {"my_tool-1.dist-info/direct_url.json": json.dumps(origin)})
    files = {
        "env/bin/tool": f"#!{lab.root}/env/bin/python\nfrom my_tool import core\n",
        "source/src/my_tool/__main__.py": "from .core import main\n",
        "tool/main.py": "import parts.deep\n",
        "tool/main.js": '#!/bin/sh\nrequire("./parts/store")\n',
        "tool/main.sh": '. "$(dirname "$0")/parts/more.sh"\n',
    }
    write(lab.root, {**files, file: ""})
    lab.protocol(**{table: {"kind": "helper" if table == "memory" else "command", "command": command}})
    before = code_of(memkit.load_protocol(lab.path))
    write(lab.root, {"tool/parts/unused.py": "x", "source/src/my_tool/unused.py": "x"})
    assert code_of(memkit.load_protocol(lab.path)) == before
    write(lab.root, {file: "edited"})
    assert code_of(memkit.load_protocol(lab.path)) != before


def test_the_read_paths_of_any_agent_are_frozen(lab, server):
    write(lab.root, {"tools/server.py": ""})
    agent = server.agent(read_paths=["tools"])
    lab.run(agent=agent)
    write(lab.root, {"tools/server.py": "edited"})
    assert "the read path tools" in refusal(lab, agent=agent)


def test_the_memory_system_that_only_controls_use_is_frozen(lab):
    write(lab.root, {"helper/run.sh": "#!/bin/sh\n"})
    settings = {"conditions": ["own"], "condition": {"own": {"memory": "none"}}}
    settings["memory"] = {"kind": "helper", "command": ["helper/run.sh"]}
    lab.run(**settings)
    write(lab.root, {"helper/run.sh": "#!/bin/sh\nexit 1\n"})
    assert "the memory system of the controls was helper" in refusal(lab, **settings)


def test_each_row_states_what_its_own_condition_was_given(lab):
    texts = {
        "all.md": "For all.\n",
        "own.md": "Its own.\n",
        "first.md": "First.\n",
        "ballast.md": "Ballast.\n",
    }
    write(lab.root, texts | {"empty.md": ""})
    tables = {
        "own": {"memory": {"skill": "own.md"}, "preamble": "first.md"},
        "silent": {"memory": {"kind": "instructions", "skill": "empty.md"}},
    }
    settings = {"conditions": ["no-memory", *tables], "condition": tables, "ballast": "ballast.md"}
    runs = lab.run('cat "$MEMKIT_SKILL"', memory={"skill": "all.md"}, **settings)
    given = [texts["all.md"], texts["own.md"], ""]
    assert [(lab.read(run), run.skill_version) for run in runs] == [(one, version_of(one)) for one in given]
    ballast = {"ballast": version_of("Ballast.\n")}
    assert [run.settings["condition"] for run in runs] == [
        {"memory": "solutions", **ballast},
        {"memory": "solutions", "preamble": version_of(texts["first.md"]) + " in the prompt", **ballast},
        {"memory": "instructions", **ballast},
    ]
    assert memkit.build_report(lab.out).skill_version == ", ".join(map(version_of, given))
    assert memkit.load_protocol(lab.out / "protocol.toml").conditions["silent"].skill == ""

    write(lab.root, {"rows.json": cli("runs", lab.out, "--format", "json").stdout})
    report = memkit.build_report(memkit.import_runs(lab.root / "rows.json", "imported").study)
    assert not any("skill_version" in warning for warning in report.warnings)


def test_a_capture_states_and_keeps_the_skill_text_that_it_had(lab, monkeypatch):
    shipped, script = solutions.SKILL.read_text(), 'cat "$MEMKIT_SKILL"; exit 75'
    settings = {"records": "captured", "conditions": ["with-memory"], "memory": {"kind": "instructions"}}
    lab.run(script, **settings)
    write(lab.root, {"new.md": "A newer skill text.\n"})
    monkeypatch.setattr(solutions, "SKILL", lab.root / "new.md")
    runs = memkit.run_study(lab.path, lab.out, retry_errors=True).runs()
    assert [(lab.read(run), run.skill_version) for run in runs] == [(shipped, version_of(shipped))] * 2
    assert runs[0].settings["condition"] == {"memory": "solutions", "reader": "instructions"}


def test_a_text_is_frozen_as_it_was_read(lab):
    write(lab.root, {"ballast.md": "As it was read.\n"})
    protocol = memkit.load_protocol(lab.protocol("cat", ballast="ballast.md"))
    write(lab.root, {"ballast.md": "Edited since.\n"})
    (run,) = memkit.run_study(protocol, lab.out).runs()
    assert "As it was read." in lab.read(run)
    assert "ballast.md differs" in refusal(lab, script="cat", ballast="ballast.md")


def test_a_program_that_is_edited_while_sessions_run_marks_the_study_for_good(lab):
    class Editing(memkit.Progress):
        def finished(self, run):
            write(lab.root, {"tool/steps.sh": "true\n"})

    files = {"tool/main.sh": '. "$(dirname "$0")/steps.sh"\n', "tool/steps.sh": f"{SOLVE}\n"}
    write(lab.root, files)
    agent = {"command": ["sh", "tool/main.sh"]}
    assert lab.run_one(agent=agent).passed
    assert not any("steps.sh" in one for one in memkit.build_report(lab.out).warnings)
    memkit.run_study(lab.protocol(agent=agent, repetitions=2), lab.out, progress=Editing())
    write(lab.root, files)
    warnings = memkit.build_report(lab.out).warnings
    assert any("the file steps.sh changed while sessions were running" in one for one in warnings)


def test_a_report_does_not_mistake_another_module_for_that_of_a_script(lab, modules):
    write(lab.root, {"tool/main.py": "import my_agent\n", "tool/my_agent.py": ""})
    assert lab.run_one(agent={"command": [sys.executable, "tool/main.py"]}).status == "completed"
    assert not any("my_agent" in one for one in memkit.build_report(lab.out).warnings)
