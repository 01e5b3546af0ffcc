"""Sorts an agent's tool calls into looks, edits and the rest."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from posixpath import basename, normpath
from typing import Any, Literal

from memkit.agents.transcript import ToolCall
from memkit.memory.helper.store import STORE

Kind = Literal["look", "edit", "memory", "harmless", "opaque"]

READERS = {"cat", "head", "tail", "less", "more", "nl", "bat", "sed", "awk", "diff", "od", "xxd", "hexdump"}
SEARCHERS = {"grep", "egrep", "fgrep", "rg", "ag"}
WRITERS = {"tee", "patch", "apply_patch", "mv", "cp", "rm", "touch", "ln", "truncate", "install"}
HARMLESS = {
    "ls",
    "cd",
    "pwd",
    "echo",
    "printf",
    "wc",
    "stat",
    "file",
    "which",
    "true",
    "test",
    "[",
    "sort",
    "jq",
}
HARMLESS |= {"tree", "mkdir", "sleep", "export", "set", "uniq", "cut", "tr", "done", "fi", "for"}
PREFIXES = {"env", "command", "time", "exec", "then", "do", "else", "if", "!", "{", "}"}
HEREDOC = re.compile(r"(<<-?\s*(['\"]?)(\w+)\2[^\n]*)\n.*?\n\s*\3[ \t]*(?=\n|$)", re.DOTALL)


@dataclass(frozen=True)
class Action:
    """One tool call, or one command of a shell call. An opaque one may have read or edited anything."""

    call: int
    kind: Kind
    paths: tuple[str, ...] = ()
    hits: str = ""  # the output of a search

    def shows(self, path: str) -> bool:
        named = any(name.endswith("/" + path) or fnmatchcase(path, name) for name in self.paths)
        hit = re.search(rf"(?m)^(\S*/)?{re.escape(path)}:", self.hits)
        return self.kind == "look" and (named or bool(hit))


def actions_of(calls: Sequence[ToolCall]) -> list[Action]:
    return [action for index, call in enumerate(calls) for action in _call_actions(index, call)]


def _call_actions(index: int, call: ToolCall) -> Iterator[Action]:
    name = call.name.lower()
    command: Any = call.arguments.get("command", call.arguments.get("cmd"))
    paths = tuple(
        normpath(value)
        for key, values in call.arguments.items()
        if re.search("path|file(name)?s?$", key.lower())
        for value in (values if isinstance(values, list) else [values])
        if isinstance(value, str)
    )
    if "todo" in name or re.search("^(glob|ls|list)|plan", name):
        yield Action(index, "harmless")
    elif re.search("(?<![a-z])(read|view|open|cat)", name) or command == "view":
        yield Action(index, "look", paths)
    elif re.search("write|edit|patch|replace|create|delete|file_change", name):
        yield Action(index, "edit" if not paths or any(map(_is_work, paths)) else "harmless")
    elif re.search("grep|search", name):
        yield Action(index, "look", paths, call.result or "")
    elif isinstance(command, str | list):
        script = command if isinstance(command, str) else shlex.join(map(str, command))
        yield from _shell_actions(index, script, call.result or "")
    else:
        yield Action(index, "opaque")


def _shell_actions(index: int, script: str, output: str) -> Iterator[Action]:
    lexer = shlex.shlex(
        HEREDOC.sub(r"\1", script).replace("\\\n", " "), posix=True, punctuation_chars=";&|()<>\n"
    )
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:
        yield Action(index, "opaque")
        return
    words: list[str] = []
    folder = "."
    for token in [*tokens, ";"]:
        if not re.fullmatch(r"[;&|()\n]+", token):
            words.append(token)
            continue
        while words and (words[0] in PREFIXES or re.match(r"\w+=", words[0])):
            del words[0]
        if words[:1] == ["cd"] and len(words) > 1:
            folder = "." if words[1].startswith(("/", "$")) else normpath(f"{folder}/{words[1]}")
        elif words and not words[0].startswith("#"):
            yield from _command_actions(index, words, folder, output)
        words = []


def _command_actions(index: int, words: list[str], folder: str, output: str) -> Iterator[Action]:
    program = basename(words[0])
    targets = [words[at + 1] for at, word in enumerate(words[:-1]) if word in (">", ">>", ">|", "&>")]
    operands = [word for word in words[1:] if not word.startswith(("-", ">", "<")) and word not in targets]
    paths = tuple(normpath(word if word.startswith("/") else f"{folder}/{word}") for word in operands)
    flags = [word for word in words[1:] if word.startswith("-")]
    if program in ("sh", "bash", "zsh") and operands and any(re.fullmatch(r"-\w*c", flag) for flag in flags):
        yield from _shell_actions(index, operands[0], output)
    elif program == "memory":
        yield Action(index, "memory" if operands[:1] in (["recall"], ["inspect"]) else "harmless")
    elif program in ("sed", "perl") and any(re.match(r"-[a-zA-Z]*i|--in-place", flag) for flag in flags):
        yield Action(index, "edit")
    elif program in WRITERS:
        written = operands[-1:] if program in ("cp", "install") else operands
        yield Action(index, "edit" if "patch" in program or any(map(_is_work, written)) else "harmless")
    elif program in SEARCHERS or words[:2] == ["git", "grep"]:
        yield Action(index, "look", paths, output)
    elif program in READERS or (program == "git" and operands[:1] in (["show"], ["blame"], ["diff"])):
        yield Action(index, "look", tuple(path.rpartition(":")[2] for path in paths))
    elif program == "git" and operands[:1] in (["apply"], ["mv"], ["rm"]):
        yield Action(index, "edit")
    else:
        listing = program == "find" and not {"-exec", "-delete"} & set(flags)
        quiet = (
            program in HARMLESS
            or listing
            or (program == "git" and operands[:1] in (["status"], ["log"], ["ls-files"]))
        )
        yield Action(index, "harmless" if quiet else "opaque", tuple(words))
    if any(map(_is_work, targets)):
        yield Action(index, "edit")


def _is_work(path: str) -> bool:
    """Whether writing there changes the project. Scratch files and the store do not."""
    if STORE in path or path.startswith(("~", "$HOME", "$TMPDIR", "${HOME", "${TMPDIR")):
        return False
    return not path.startswith("/") or "/project/" in path
