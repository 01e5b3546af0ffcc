"""Runs the agent in a room that is laid out, and keeps what it wrote of itself."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from memkit import tree
from memkit.agents import VENDORS
from memkit.agents.base import Agent, Launch
from memkit.agents.vendor import VendorAgent
from memkit.memory import solutions
from memkit.memory.call_log import CallLogServer, HelperCall
from memkit.memory.concurrent_edit import calling, edit_concurrently
from memkit.memory.helper.cli import execute
from memkit.memory.systems.helper import call_helper
from memkit.models.outcome import Outcome, OutputFormat
from memkit.models.run_spec import RunSpec
from memkit.models.transcript import Transcript
from memkit.sandbox.output import HEAD_BYTES, CappedOutput
from memkit.sandbox.workspace import Workspace
from memkit.session import logins, snapshot
from memkit.session.layout import dummy_credential
from memkit.session.settings import Bench
from memkit.storage.run_folder import RunFolder
from memkit.transcripts.reading import read_native

Reason = Callable[[Transcript], str | None]
LOOK_EVERY_S = 0.25


@dataclass
class Watch:
    """Reads a running agent's events, until `reason_to_stop` gives one."""

    agent: Agent
    workspace: Workspace
    folder: RunFolder
    reason_to_stop: Reason | None
    reason: str | None = None
    _next: float = 0

    def enough(self) -> bool:
        kind, began = native_format(self.agent), time.monotonic()
        if kind and self.reason_to_stop and began >= self._next:
            logs = (log.decode(errors="replace") for log in own_logs(self.agent, self.workspace))
            texts, errors = [self.folder.text(RunFolder.STDOUT), *logs], self.folder.text(RunFolder.STDERR)
            transcript = read_native(kind, texts, errors)
            self.reason = self.reason_to_stop(transcript) if transcript else None
            self._next = began + max(LOOK_EVERY_S, 10 * (time.monotonic() - began))
        return bool(self.reason)


def native_format(agent: Agent) -> str | None:
    return next((kind for kind, vendor in VENDORS.items() if isinstance(agent, vendor)), None)


def own_logs(agent: Agent, workspace: Workspace) -> list[bytes]:
    patterns = agent.log_files if isinstance(agent, VendorAgent) else ()
    files = (file for pattern in patterns for file in sorted(workspace.home.glob(pattern)))
    # A link in the agent's HOME must not lead us to the user's own logs.
    inside = (file for file in files if tree.stays_inside(file, workspace.home))
    return [log for file in inside if (log := tree.read_untrusted(file, snapshot.TRAJECTORY_BYTES))]


def run_agent(
    bench: Bench,
    spec: RunSpec,
    workspace: Workspace,
    launch: Launch,
    folder: RunFolder,
    outcome: Outcome,
    offline_until: Reason | None = None,
) -> RunFolder:
    """Gives the folder with a redactor that also knows the secrets of the login files.

    With `offline_until` it is a trial: there is no network, and it ends when that gives a reason.
    """
    staged = logins.stage(bench.logins, workspace.home)
    folder = replace(folder, redactor=folder.redactor.extended(logins.secrets_in(staged)))
    agent, kind = bench.agent, native_format(bench.agent)
    limits = agent.limit_reached if isinstance(agent, VendorAgent) and agent.watched else None
    watch = Watch(agent, workspace, folder, offline_until or limits)
    if kind:
        # First, so that the output and logs of a killed runner can be read too.
        folder.declare(OutputFormat(kind=kind, room=f"{workspace.root.parent.name}/{workspace.root.name}"))
    try:
        _start(bench, spec, workspace, launch, folder, outcome, watch, offline=bool(offline_until))
    finally:  # also for an interrupted run, which has cost money too
        if (left := logins.take_back(bench.logins, workspace.home)) != staged:
            folder = replace(folder, redactor=folder.redactor.extended(logins.secrets_in(left)))
            for name in (folder.STDOUT, folder.STDERR, folder.CALL_LOG):
                folder.write(name, (folder.root / name).read_bytes())
            outcome.notes.append("the agent changed its copy of a login file; if runs now fail, log in again")
        if kind:
            folder.keep_logs(own_logs(agent, workspace))
            snapshot.write_trajectory(folder, spec)
        else:
            snapshot.keep_trajectory(folder, workspace)
    return folder


def salvage(bench: Bench, folder: RunFolder, scratch_prefix: str) -> None:
    """Takes the logs that a killed runner left in its room, since they tell what the run has cost."""
    native = folder.format()
    if native and native.room and re.fullmatch(rf"{scratch_prefix}\w+/\w+", native.room):
        workspace = Workspace(bench.scratch.parent / native.room)
        secrets = logins.secrets_in(logins.take_back(bench.logins, workspace.home))
        replace(folder, redactor=folder.redactor.extended(secrets)).keep_logs(
            own_logs(bench.agent, workspace)
        )
        folder.declare(OutputFormat(kind=native.kind))


def _start(
    bench: Bench,
    spec: RunSpec,
    workspace: Workspace,
    launch: Launch,
    folder: RunFolder,
    outcome: Outcome,
    watch: Watch,
    offline: bool,
) -> None:
    inside, kind = bench.sandbox.inside(workspace), native_format(bench.agent)
    env = {
        **launch.env,
        **bench.agent.env,
        **bench.passed_env,
        **dummy_credential(spec),
        "MEMKIT_PROMPT": str(inside.kit / "prompt.md"),
        "MEMKIT_SKILL": str(inside.kit / "skill.md"),
        "MEMKIT_RECEIPT": str(inside.out / folder.RECEIPT),
        "MEMKIT_TRAJECTORY": str(inside.out / folder.TRAJECTORY),
    }
    call_log = folder.root / folder.CALL_LOG
    with (
        CallLogServer(
            workspace.kit / solutions.SOCKET, call_log, folder.redactor, _colleague(bench, spec, workspace)
        ),
        (folder.root / folder.STDOUT).open("ab") as stdout_file,
        (folder.root / folder.STDERR).open("ab") as stderr_file,
    ):
        stderr = CappedOutput(stderr_file, folder.redactor)
        # A vendor's output is its transcript, so more of it is kept.
        head = snapshot.TRAJECTORY_BYTES if kind else HEAD_BYTES
        stdout = CappedOutput(stdout_file, folder.redactor, head, beside=stderr)
        ending = bench.sandbox.run(
            launch.command,
            workspace,
            env=env,
            timeout_s=bench.timeout_s,
            stdin=workspace.kit / "prompt.md",
            stdout=stdout,
            stderr=stderr,
            network=not (bench.agent.is_scripted or offline),
            enough=watch.enough,
        )
    if kind:
        folder.declare(OutputFormat(kind=kind, late_errors_from=stdout.other_length))
    outcome.exit_code, outcome.elapsed_s = ending.code, ending.elapsed_s
    outcome.stopped, outcome.timed_out = watch.reason, ending.timed_out and not watch.reason
    if stdout.dropped_bytes or stderr.dropped_bytes:
        outcome.notes.append("the middle of its output was left out, being over the size limit")


def _colleague(
    bench: Bench, spec: RunSpec, workspace: Workspace
) -> Callable[[HelperCall], HelperCall | None] | None:
    if not (change := spec.other_change):
        return None
    acted, command = False, bench.foreign_helper
    helper = (
        partial(call_helper, command, bench.sandbox, workspace)
        if command
        else calling(execute, workspace.project)
    )

    def before_call(call: HelperCall) -> HelperCall | None:
        nonlocal acted
        line = None if acted else edit_concurrently(helper, *change, call.argv)
        acted |= bool(line)
        return HelperCall(at_s=call.at_s, **line) if line else None

    return before_call
