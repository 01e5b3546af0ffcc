"""Reads a shell call as a sequence of actions."""

import re
import shlex
from collections.abc import Iterator
from posixpath import basename

from memkit.transcripts.actions.action import Action, locate, patched_paths, search_hits, writing

READERS = re.compile("cat|head|tail|less|more|nl|bat|sed|awk|diff|od|xxd|jq|sort|cut|git (show|blame)")
SEARCHERS = re.compile("[ef]?grep|rg|ag|git grep")
WRITERS = re.compile("tee|mv|cp|rm|touch|ln|truncate|install|git (mv|rm)")
PATCHERS = re.compile("patch|apply_patch|git apply")
HARMLESS = re.compile(
    r"ls|tree|find|pwd|echo|printf|wc|stat|file|which|true|test|\[|mkdir|sleep|export|set|uniq|tr|for|done|fi"
    "|git (status|log|ls-files|branch|add|commit)"
)
PREFIXES = re.compile(r"env|command|time|exec|then|do|else|if|!|\{|\}|\w+=.*", re.DOTALL)
HEREDOC = re.compile(r"(<<-?\s*(['\"]?)(\w+)\2[^\n]*)\n.*?\n\s*\3[ \t]*(?=\n|$)", re.DOTALL)
QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
ERRORS_REDIRECTED = re.compile(r"(?<!\S)2>>?\s*&?[^\s;&|()]+|>&\d")
# shlex does not say whether a token was quoted, so a quoted operator travels as a private character.
OPERATORS, MASKS = ";&|()<>\n", "\ue000\ue001\ue002\ue003\ue004\ue005\ue006\ue007"
MASK, UNMASK = str.maketrans(OPERATORS, MASKS), str.maketrans(MASKS, OPERATORS)


def shell_actions(call: int, script: str, folder: str, output: str) -> Iterator[Action]:
    plain = re.sub(r"(?m)^\s*#.*$", "", HEREDOC.sub(r"\1", script)).replace("\\\n", " ")
    plain = ERRORS_REDIRECTED.sub("", QUOTED.sub(lambda quoted: quoted[0].translate(MASK), plain))
    lexer = shlex.shlex(plain, posix=True, punctuation_chars=OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:
        yield Action(call, "opaque", (script,))
        return
    words: list[str] = []
    for token in [*tokens, ";"]:
        if not re.fullmatch(r"[;&|()\n]+", token):
            if words or not PREFIXES.fullmatch(token):
                words.append(token)
            continue
        if words[:1] == ["cd"]:
            folder = locate(folder, words[-1])
        elif words:
            yield from _command_actions(call, words, folder, output, script)
        words = []


def _command_actions(call: int, words: list[str], folder: str, output: str, script: str) -> Iterator[Action]:
    program = " ".join([basename(words[0]), *(words[1:2] if words[0] == "git" else [])])
    redirected = [at + 1 for at, word in enumerate(words[:-1]) if word in (">", ">>", ">|", "&>")]
    operators = [at for at, word in enumerate(words) if word.startswith((">", "<", "&>"))]
    words, hidden = [word.translate(UNMASK) for word in words], {*operators, *redirected}
    rest = [word for at, word in enumerate(words) if at > program.count(" ") and at not in hidden]
    flags = [word for word in rest if word.startswith("-")]
    operands = [word for word in rest if not word.startswith("-")]
    paths = tuple(
        locate(folder, word.rpartition(":")[2] if program == "git show" else word) for word in operands
    )

    def flagged(pattern: str) -> bool:
        return any(re.fullmatch(pattern, flag) for flag in flags)

    if program in ("sh", "bash", "zsh") and operands and flagged(r"-\w*c"):
        yield from shell_actions(call, operands[0], folder, output)
    elif program == "memory":
        yield Action(call, "memory" if operands[:1] in (["recall"], ["inspect"]) else "harmless")
    elif PATCHERS.fullmatch(program):
        yield writing(call, patched_paths(script, folder))
    elif program in ("sed", "perl") and flagged(r"-[a-zA-Z]*i.*|--in-place.*"):
        yield writing(call, paths[1:])
    elif WRITERS.fullmatch(program):
        yield (
            writing(call, paths[-1:] if program in ("cp", "install") else paths)
            if paths
            else Action(call, "harmless")
        )
    elif redirected and (SEARCHERS.fullmatch(program) or READERS.fullmatch(program)):
        pass  # what it read went into a file, and not to the model
    elif SEARCHERS.fullmatch(program):
        names_only = flagged(r"-[a-zA-Z]*[lLcq][a-zA-Z]*|--(count|quiet|files.*)")
        yield (
            Action(call, "harmless")
            if names_only
            else Action(call, "look", paths[1:] + search_hits(output, folder), search=True)
        )
    elif program == "git diff":
        yield Action(call, "look", search_hits(output, "."))
    elif READERS.fullmatch(program):
        yield Action(call, "look", paths)
        if any(re.search(r"\$(\{?[a-z]\w*\}?)?$|`", word) for word in operands):
            yield Action(call, "unnamed_read")
    elif program == "xargs" or (program == "find" and flagged("-exec(dir)?|-delete")):
        reads = any(READERS.fullmatch(word) or SEARCHERS.fullmatch(word) for word in operands)
        yield Action(call, "unnamed_read" if reads and not flagged("-i.*") else "opaque", tuple(words))
    else:
        yield (
            Action(call, "harmless") if HARMLESS.fullmatch(program) else Action(call, "opaque", tuple(words))
        )
    if redirected:
        yield writing(call, tuple(locate(folder, words[at]) for at in redirected))
