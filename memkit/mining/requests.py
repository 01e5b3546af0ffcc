"""What the agent is asked when it drafts a text. Each request is made from one commit and nothing else."""

from collections.abc import Sequence

from memkit.fixtures.authoring.history import Commit, History, changed
from memkit.fixtures.protection import matches

ANSWER = "memkit-draft.json"
SHOWN_CHARACTERS = 20_000
COMMIT = """\
The latest change to this project is shown below. The working folder holds the code after that change.

Its message:

````
{message}
````

What it changed, apart from tests:

````diff
{source}
````

What it changed in the tests:

````diff
{tests}
````
"""
REPORT = """\
Write it as a user would have reported it before the change: what they did, what happened, and what they
expected. Do not say what causes the problem, where in the code it lies, or how to fix it, and quote no
code of the fix. An engineer who reads only the report must be able to pass the changed tests without
seeing them. So state each behaviour, public name and exact message that those tests need, but do not copy
the tests or mention them."""
PROMPT = """\
{commit}
Write the report of the problem that this change solved. {report}{names}

Change no code. Write one JSON object to the file {answer} in the working folder:

{{"prompt": "the report, in Markdown"}}
"""
RECORD = """\
{commit}
Write down what this change teaches, for an engineer who will later work on other problems in this
project. Say what cannot be seen at a glance: why it went wrong, which assumption was false, and what to
watch for elsewhere. Use your own words, and copy no comment or changelog entry.

Also write the report of the problem that it solved. {report}

Change no code. Write one JSON object to the file {answer} in the working folder:

{{
  "title": "what went wrong, in at most 160 characters",
  "tags": ["one to twelve", "words to search for"],
  "problem": "the symptom",
  "root_cause": "why it happened",
  "resolution": "what fixed it",
  "when_to_use": "when this applies, and when it does not",
  "prompt": "the report, in Markdown"
}}
"""


def prompt_request(history: History, commit: Commit, tests: Sequence[str], needed: Sequence[str]) -> str:
    names = f" It must have these new names, which the tests use: {', '.join(needed)}." if needed else ""
    return PROMPT.format(commit=_shown(history, commit, tests), report=REPORT, names=names, answer=ANSWER)


def record_request(history: History, commit: Commit, tests: Sequence[str]) -> str:
    return RECORD.format(commit=_shown(history, commit, tests), report=REPORT, answer=ANSWER)


def _shown(history: History, commit: Commit, tests: Sequence[str]) -> str:
    names = changed(history.files(commit.parent), history.files(commit.id))

    def diff(of_tests: bool) -> str:
        paths = (f":(top,literal){name}" for name in names if matches(name, tests) == of_tests)
        patch = history.git("diff-tree", "-p", commit.parent, commit.id, "--", *paths)
        return _cut(patch.decode(errors="replace"))

    message = _cut(f"{commit.subject}\n\n{commit.body}")
    return COMMIT.format(message=message, source=diff(of_tests=False), tests=diff(of_tests=True))


def _cut(text: str) -> str:
    rest = "\n(the rest is left out)" if len(text) > SHOWN_CHARACTERS else ""
    return text[:SHOWN_CHARACTERS].strip() + rest
