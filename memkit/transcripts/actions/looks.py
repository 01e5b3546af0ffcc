"""Whether a tool call showed the model a tracked file."""

import re
from collections.abc import Sequence
from functools import cached_property
from posixpath import basename

from memkit.models.activity import TrackedFile
from memkit.models.transcript import ToolCall
from memkit.passages import normalise
from memkit.transcripts.actions.action import Action, typed_text
from memkit.transcripts.actions.file_text import LINE_END, LineFinder, is_long

NOT_FOUND = re.compile(r"no such file|not found|does ?n[o']t exist|ENOENT|cannot (find|access|open)", re.I)
PLAIN_CAT = re.compile(r"cat [^|>;&]+")
LISTED_SHARE = 0.8  # of a folder's names; a listing may leave out those that git ignores


class Looks:
    """At one file. Each answer is yes, no, or None where the evidence does not decide."""

    def __init__(self, path: str, file: TrackedFile | None, memory_text: str) -> None:
        """`file` is None in a run of an older memkit. `memory_text` is all that the memory could show."""
        self._path, self._file, self._memory_text = path, file, memory_text

    def observed(self, call: ToolCall, actions: Sequence[Action]) -> bool | None:
        """From what the call returned."""
        if call.outcome == "refused":
            return False
        if not self._file or call.result is None or self._lacks_output(call, actions):
            return None
        if not self._file.exists:
            return self._shows_absence(self._file, call, actions)
        return self._shows_text(self._file, call, actions) if self._file.lines else None

    def inferred(self, call: ToolCall, actions: Sequence[Action]) -> bool | None:
        """Where the result does not decide, from what the call asked for."""
        if (observed := self.observed(call, actions)) is not None:
            return observed
        if any(action.shows(self._path) for action in actions):
            return True
        searched = call.result is None and any(action.searches_folder for action in actions)
        undecided = self._file and call.result and (self._file.lines or not self._file.exists)
        return None if undecided or searched or any(one.may_show(self._path) for one in actions) else False

    @cached_property
    def _finder(self) -> LineFinder:
        return LineFinder(self._file.lines if self._file else ())

    @cached_property
    def _quoted(self) -> set[str]:
        """A record may quote the code that it is about."""
        return self._finder.find(self._memory_text)

    def _lacks_output(self, call: ToolCall, actions: Sequence[Action]) -> bool:
        """Reading a whole file gives some text, so an empty result means that the transcript left it out."""
        if call.result or [action.kind for action in actions] != ["look"]:
            return False
        command = call.arguments.get("command", "view")
        return not actions[0].search and (command == "view" or bool(PLAIN_CAT.fullmatch(str(command))))

    def _shows_text(self, file: TrackedFile, call: ToolCall, actions: Sequence[Action]) -> bool | None:
        result = call.result or ""
        found = self._finder.find(result)
        own = found - self._quoted - set(file.shared)
        named = any(one.shows(self._path) for one in actions)
        # A short line, such as `import os`, may also come from a file outside the project.
        if len(own) > 1 or any(map(is_long, own)) or (own and (named or own == set(file.lines))):
            return True
        whole = " ".join(file.lines)  # as a program prints data on one line
        if is_long(whole) and set(file.lines) - set(file.shared) and whole in normalise(result):
            return whole not in normalise(self._memory_text) or named or None
        if not found:
            return False
        sources = [one for one in actions if one.kind in ("look", "unnamed_read", "opaque")]
        if named and (len(sources) == 1 or found == set(file.lines)):
            return True
        # What came back is in other files too, so it only matters if it may be all that there is to see.
        may_be_its_own = own or named or found == set(file.lines)
        return None if may_be_its_own and any(one.may_show(self._path) for one in actions) else False

    def _shows_absence(self, file: TrackedFile, call: ToolCall, actions: Sequence[Action]) -> bool | None:
        name = re.compile(rf"(?<![\w.-]){re.escape(basename(self._path))}(?![\w-]|\.\w)")
        from_memory = {normalise(line) for line in LINE_END.split(self._memory_text)}
        lines = [line for line in LINE_END.split(call.result or "") if normalise(line) not in from_memory]
        if any(name.search(line) and NOT_FOUND.search(line) for line in lines):
            return True
        if any(action.shows(self._path) for action in actions):
            return True
        asked = name.search(typed_text(call)) and any(action.kind != "memory" for action in actions)
        if asked and "command" not in call.arguments and NOT_FOUND.search(call.result or ""):
            return True
        visible = [one for one in file.beside if not one.startswith(".")]
        listed = _listed_names(call.result or "", self._memory_text)
        if visible and sum(one in listed for one in visible) >= LISTED_SHARE * len(visible):
            return True
        return None if asked else False  # such as a `find` that printed nothing


def _listed_names(result: str, memory_text: str) -> set[str]:
    """The parts of the paths in a listing. A line of prose or code, or of the memory's, lists nothing."""
    from_memory = {line.strip() for line in LINE_END.split(memory_text)}
    names: set[str] = set()
    for line in (line.strip() for line in LINE_END.split(result)):
        words = re.findall(r"[^\s\"',\[\]]+", line)
        in_columns = len(words) == len(re.split(r"\s{2,}|\t|, ", line))
        # `ls -l`, `tree` and `wc -l` put the name last.
        described = re.match(r"[-dl][-rwxsStT]{9}|[│├└|`*-]|\d+\s+\S+$|\[(FILE|DIR)\]", line)
        if line not in from_memory and (in_columns or described):
            names.update(part for word in words for part in word.split("/"))
    return names
