import csv
import io
import json
from pathlib import Path

import pytest

import memkit
from tests.lab import ALL_CONDITIONS, cli, contents

CLEAN = """task,condition,passed,elapsed_s,input_tokens,cost_usd
café,no-memory,false,12.5,1200,0.125
café,with-memory,true,1234.5,,not available
café,with-memory,true,3,7,1.25
"""
ROWS = [
    ("café", "no-memory", 1, False, 12.5, 1200, 0.125),
    ("café", "with-memory", 1, True, 1234.5, None, None),
    ("café", "with-memory", 2, True, 3, 7, 1.25),
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
OBJECTS = list(csv.DictReader(io.StringIO(CLEAN)))


def load(content, name="runs.csv", *options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return cli("import", name, "--out", "study", *options)


def runs():
    return memkit.open_study("study").runs()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        GERMAN.encode("cp1252"),
        "sep=;\n" + GERMAN.replace("1234,5", "1.234,5").replace("1200", "1.200"),
        'Our "big" study,,\n\n' + CLEAN.replace("\ncafé,w", "\n,,,,,\n\ncafé,w"),
        CLEAN.replace("task,condition", " Task , CONDITION").replace("input_tokens", "Input Tokens"),
        CLEAN.replace("false", "FAIL").replace("true", " Yes", 1).replace("true", "1"),
        CLEAN.replace("with-memory", "With Memory").replace("1200", '"1,200"').replace("1.25", "$1.25"),
        json.dumps(OBJECTS),
        "\n".join(map(json.dumps, OBJECTS)),
        CLEAN.replace("\n", ",\n").replace("usd,", "usd"),
    ],
    ids=range(12),
)
def test_a_sheet_as_people_save_it_gives_the_same_runs(content):
    assert load(content).exit_code == 0
    keys = ("task", "condition", "repetition", "passed", "elapsed_s", "input_tokens", "cost_usd")
    assert [tuple(getattr(run, key) for key in keys) for run in runs()] == ROWS
    assert {(run.source, run.output_tokens, run.interventions) for run in runs()} == {("import", None, None)}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("true,3", "maybe,3"), "row 4, column 'passed'"),
        (CLEAN.replace("12.5", '"1,234"'), "row 2, column 'elapsed_s': '1,234' could be 1.234 or 1234"),
        (GERMAN.replace("12,5", "1.234"), "row 2, column 'elapsed_s'"),
        (CLEAN.replace("1200", "1.200"), "row 2, column 'input_tokens'"),
        (CLEAN.replace("1200", "1.2E+06"), "may have been rounded"),
        (CLEAN.replace("1200", "-5"), "out of range"),
        (CLEAN.replace("12.5", "12,5"), "row 2: this row has more cells"),
        (CLEAN.replace("12.5", '"12.5'), "quotation marks"),
        (CLEAN.replace("café,no", "Café,no"), "row 3, column 'task'"),
        (CLEAN + "Total,,2\n", "row 5, column 'passed'"),
        (CLEAN.replace("passed", "ok"), "no column 'passed'"),
        (CLEAN.replace("cost_usd", "Passed"), "appears twice"),
        ("task,condition,passed,status\na,b,yes,infra-error\n", "is not graded"),
        ("task,condition,passed,session_id\na,b,yes,s\na,c,yes,s\n", "row 3, column 'session_id'"),
        ("task,condition,passed,repetition\na,b,yes,1\na,b,no,1\n", "row 3, column 'repetition'"),
        (
            "task,condition,passed,tokens,input_tokens,output_tokens\na,b,1,5,5,5\n",
            "no token is counted in two columns",
        ),
        ('[{"task": "a", "condition": "b"}]', "row 1, column 'passed'"),
        ("task,condition,passed\n", "has no rows"),
        (b"PK\x03\x04", "save the sheet as CSV"),
        (
            "task,condition,passed,elapsed_s,cost_usd\na,b,1,3,\na,b,1,12,5,\n",
            "row 3: this row has more cells",
        ),
        (
            "task,condition,passed\na,b,1\ncondition,task,passed\nb,a,0\n",
            "row 3: this row is a second header",
        ),
        ('{"task": "a", "condition": "b", "passed": true, "passed": false}', "appears twice"),
        (
            CLEAN.replace("café,no", "cafe\u0301,no"),
            r"'caf\xe9' and 'cafe\u0301' differ only in letter case, spacing or Unicode form",
        ),
        ("task,condition,passed\na b,c,1\na\xa0b,c,1\n", "row 3, column 'task'"),
        ("task,condition,passed\na,mine,1\na,mine\u200b,1\n", "row 3, column 'condition'"),
        ("task,condition,passed,created\na,b,1,['a' 'b]']]']\n", "write it as JSON"),
        (f"task,condition,passed,exit_code\na,b,1,{2**70}\n", "is not an exit code"),
        ('{"task":"a","condition":"b","passed":1,"settings":' + '{"a":' * 600 + "1" + "}" * 601, "flatten"),
    ],
    ids=range(28),
)
def test_what_is_ambiguous_is_refused_and_nothing_is_imported(content, words):
    result = load(content)
    assert result.exit_code == 1 and "runs.csv" in result.stderr and words in result.stderr
    assert not Path("study").exists()


def test_a_row_is_imported_once():
    load(CLEAN)
    before = contents(Path("study"))
    assert "0 added, 3 already in the study" in load(GERMAN).stdout
    assert "row 2, column 'passed'" in load(CLEAN.replace("false", "true") + "new,b,1\n").stderr
    assert contents(Path("study")) == before
    assert "1 added, 3 already" in load(CLEAN + "café,no-memory,\n").stdout
    assert (runs()[-1].repetition, runs()[-1].status, runs()[-1].passed) == (2, "pending", None)
    assert "0 added, 1 updated with missing values" in load(CLEAN + "café,no-memory,yes\n").stdout
    assert (len(runs()), runs()[-1].status, runs()[-1].passed) == (4, "completed", True)
    stored = runs()
    Path("study/runs.db").unlink()
    assert load(CLEAN).exit_code == 0 and runs() == stored


def test_a_session_id_names_a_row_wherever_it_stands():
    load("task,condition,passed,session id\na,b,yes,s1\na,b,no,s2\n")
    load("task,condition,passed,session id\na,b,no,s3\na,b,no,s2\n")
    assert [(run.session_id, run.repetition) for run in runs()] == [("s1", 1), ("s2", 2), ("s3", 3)]


@pytest.mark.parametrize("format", ["csv", "json"])
def test_our_own_export_reads_back_unchanged(lab, format):
    lab.add_fixture("=1+1")
    lab.run(agent={"kind": "scripted"}, conditions=ALL_CONDITIONS)
    original = memkit.run_controls(lab.path, lab.out, only=["valid-lesson"]).runs()
    result = load(cli("runs", lab.out, "--format", format).stdout, f"runs.{format}")
    assert result.stderr == ""
    assert runs() == [run.model_copy(update={"source": "import", "folder": None}) for run in original]
    assert cli("report", "study").stdout.startswith("CALIBRATION")
    assert "0 added, 8 already" in cli("import", f"runs.{format}", "--out", lab.out).stdout


def test_imported_runs_are_never_pooled_nor_take_a_planned_runs_place(lab):
    sheet = (
        "task,condition,passed,model,colour\nwidget,no-memory,yes,small,red\nwidget,no-memory,yes,large,\n"
    )
    assert "does not know: colour" in load(sheet).stderr
    lab.out = Path("study")
    lab.run()
    cells = memkit.build_report("study").tasks
    assert [(cell.group, cell.passed, cell.graded) for cell in cells] == [
        ("command", 0, 1),
        ("imported, small", 1, 1),
        ("imported, large", 1, 1),
    ]
    assert "imported, not observed" in cli("show", "study", runs()[0].run_id).stdout


def test_a_later_sheet_may_name_the_model_and_another_tools_ids_tell_rows_apart():
    load("task,condition,passed,run_id\na,b,yes,x1\n")
    assert "1 added" in load("task,condition,passed,run_id\na,b,yes,x2\n").stdout
    assert (
        "0 added, 2 updated with missing values"
        in load("task,condition,passed,model\na,b,yes,m\na,b,yes,m\n").stdout
    )
    mixed = "task,condition,passed,model,session_id\nc,b,yes,m,s2\nc,b,no,m,\n"
    load("task,condition,passed,model,session_id\nc,b,yes,m,s1\n")
    assert "2 added" in load(mixed).stdout and "0 added, 2 already" in load(mixed).stdout
    assert (
        "column 'attempt'"
        in load("task,condition,passed,repetition,attempt\nd,b,no,1,1\nd,b,yes,1,2\n").stderr
    )


def test_lists_and_tables_as_pandas_writes_them():
    load("""task,condition,passed,created,settings\na,b,1,"['a, b.py', 'c.py']","{'fast': True}"\n""")
    assert (runs()[0].created, runs()[0].settings) == (["a, b.py", "c.py"], {"fast": True})


def test_half_an_emoji_in_a_cells_json_is_spelled_out():
    load('task,condition,passed,notes\na,b,1,"[""cut \\ud83d""]"\n')
    assert runs()[0].notes == ["cut \\ud83d"]
