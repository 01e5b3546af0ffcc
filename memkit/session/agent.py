"""Runs the agent in a prepared workspace, and keeps its output and its transcript."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from memkit import tree
from memkit.agents.base import Agent, Launch
from memkit.gateway import transcript as gateway_transcript
from memkit.gateway.log import mask_log
from memkit.memory.call_log import SOCKET, CallLogServer, HelperCall
from memkit.models.outcome import Fault, OutputFormat
from memkit.models.run_spec import Identity
from memkit.models.transcript import Transcript
from memkit.sandbox.output import HEAD_BYTES, CappedOutput
from memkit.sandbox.process import run_command
from memkit.session import logins
from memkit.session.activity import watching
from memkit.session.edit_watcher import Watched
from memkit.session.memory_server import server_has_failed, serving_memory
from memkit.session.network import Network, connected
from memkit.session.prepare import PROMPT_FILE, SKILL_FILE, dummy_credential
from memkit.session.session import Session
from memkit.storage.run_folder import RunFolder
from memkit.transcripts.atif_writer import to_atif
from memkit.transcripts.reading import read_native

ReasonToStop = Callable[[Transcript], str | None]
LOOK_EVERY_S = 0.25
TRANSCRIPT_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Trial:
    """Starts the agent with no network, so that nothing is spent."""

    timeout_s: float
    until: ReasonToStop


@dataclass
class Watch:
    """Reads a running agent's events, until `reason_to_stop` gives one."""

    session: Session
    reason_to_stop: ReasonToStop | None
    reason: str | None = None
    _next: float = 0

    def should_stop(self) -> bool:
        agent, folder, began = self.session.agent, self.session.folder, time.monotonic()
        if agent.transcript_format and self.reason_to_stop and began >= self._next:
            logs = (log.decode(errors="replace") for log in read_logs(agent, self.session.workspace.home))
            texts = [folder.text(folder.STDOUT), *logs]
            transcript = read_native(agent.transcript_format, texts, folder.text(folder.STDERR))
            self.reason = self.reason_to_stop(transcript) if transcript else None
            self._next = began + max(LOOK_EVERY_S, 10 * (time.monotonic() - began))
        return bool(self.reason)


def run_agent(session: Session, launch: Launch, trial: Trial | None = None) -> Watched:
    """Gives the edits that the filesystem showed."""
    session.workspace.refuse_full_disk()
    with (
        _keeping_transcript(session),
        _logged_in(session),
        logging_calls(session) as call_log,
        serving_memory(session, call_log),
        watching(session) as edits,
        connected(session, offline=bool(trial)) as network,
    ):
        _run_process(session, launch, network, trial)
    session.workspace.refuse_full_disk()
    return edits


def read_logs(agent: Agent, home: Path) -> list[bytes]:
    files = (file for pattern in agent.transcript_logs for file in sorted(home.glob(pattern)))
    # A link in the agent's HOME must not lead us to the user's own logs.
    inside = (file for file in files if tree.stays_inside(file, home))
    return [log for file in inside for log in agent.logs_in(file, TRANSCRIPT_BYTES)]


def write_atif(folder: RunFolder, run: Identity) -> None:
    """Saves a transcript in an agent's own format as ATIF too, for other tools."""
    if transcript := folder.transcript():
        document = to_atif(
            transcript, run.agent or "", run.agent_version, run.model, folder.text(folder.PROMPT)
        )
        folder.write_json(folder.TRAJECTORY, document)


def _run_process(session: Session, launch: Launch, network: Network, trial: Trial | None) -> None:
    agent, folder, outcome = session.agent, session.folder, session.outcome
    watch = Watch(session, trial.until if trial else agent.limit_to_enforce())
    with (
        (folder.root / folder.STDOUT).open("ab") as stdout_file,
        (folder.root / folder.STDERR).open("ab") as stderr_file,
    ):
        stderr = CappedOutput(stderr_file, folder.redactor)
        # Where standard output is the transcript, more of it is kept.
        head = TRANSCRIPT_BYTES if agent.transcript_format else HEAD_BYTES
        stdout = CappedOutput(stdout_file, folder.redactor, head, beside=stderr)
        ending = run_command(
            session.sandbox,
            launch.command,
            session.workspace,
            env={**_environment(session, launch), **network.env},
            timeout_s=trial.timeout_s if trial else session.settings.protocol.settings.timeout,
            stdin=session.workspace.kit / PROMPT_FILE,
            stdout=stdout,
            stderr=stderr,
            network=network.is_open,
            port=network.port,
            should_stop=lambda: network.should_stop() or server_has_failed(session) or watch.should_stop(),
        )
    if agent.transcript_format:
        folder.declare(OutputFormat(kind=agent.transcript_format, late_errors_from=stdout.other_length))
    outcome.exit_code, outcome.elapsed_s = ending.code, ending.elapsed_s
    outcome.stopped, outcome.timed_out = watch.reason, ending.timed_out and not watch.reason
    if ending.suspended_s:
        # The agent may have stood still too, or gone on. Either way, its connections may have broken.
        pause = f"memkit or the machine was suspended for {ending.suspended_s:.0f} s during this run"
        outcome.elapsed_s = None
        outcome.notes.append(f"{pause}, so its time is not available")
        if ending.code != 0 and not watch.reason:
            how = "reached the time limit" if ending.timed_out else f"exited {ending.code}"
            outcome.fault = Fault(status="infra-error", reason=f"{pause}, and the agent then {how}")
    if stdout.dropped_bytes or stderr.dropped_bytes:
        outcome.notes.append("the middle of its output was left out, being over the size limit")


def _environment(session: Session, launch: Launch) -> dict[str, str]:
    inside = session.sandbox.inside(session.workspace)
    return {
        **launch.env,
        **session.agent.env,
        **session.settings.passed_env,
        **dummy_credential(session.spec),
        "MEMKIT_PROMPT": str(inside.kit / PROMPT_FILE),
        "MEMKIT_SKILL": str(inside.kit / SKILL_FILE),
        "MEMKIT_RECEIPT": str(inside.out / RunFolder.RECEIPT),
        "MEMKIT_TRAJECTORY": str(inside.out / RunFolder.TRAJECTORY),
    }


def logging_calls(session: Session) -> CallLogServer:
    edit: HelperCall | None = None

    def edit_once(call: HelperCall) -> HelperCall | None:
        nonlocal edit
        if edit or not session.spec.concurrent_edit:
            return None
        edit = session.condition.memory.edit_concurrently(session.store, call)
        return edit

    folder = session.folder
    return CallLogServer(
        session.workspace.kit / SOCKET, folder.root / folder.CALL_LOG, folder.redactor, edit_once
    )


@contextmanager
def _logged_in(session: Session) -> Iterator[None]:
    """Puts the login files into HOME for as long as the agent runs, and masks the secrets in them."""

    def mask(contents: dict[str, bytes]) -> RunFolder:
        redactor = session.folder.redactor.extended(logins.secrets_in(contents))
        session.folder = replace(session.folder, redactor=redactor)
        return session.folder

    files, home = session.settings.login_files, session.workspace.home
    mask(staged := logins.stage(files, home))
    try:
        yield
    finally:
        if (left := logins.take_back(files, home)) != staged:
            folder = mask(left)
            for name in (folder.STDOUT, folder.STDERR, folder.CALL_LOG):
                folder.write(name, (folder.root / name).read_bytes())
            if (folder.root / folder.GATEWAY_LOG).exists():
                mask_log(folder.root / folder.GATEWAY_LOG, folder.redactor)
            session.outcome.notes.append(
                "the agent changed its copy of a login file; if runs now fail, log in again"
            )


@contextmanager
def _keeping_transcript(session: Session) -> Iterator[None]:
    """It is kept for an interrupted run too, which has also cost money."""
    format, workspace = session.agent.transcript_format, session.workspace
    if format:
        # Written first, so that the output and the logs can be found even if memkit is killed.
        session.folder.declare(
            OutputFormat(kind=format, workspace=f"{workspace.root.parent.name}/{workspace.root.name}")
        )
    try:
        yield
    finally:
        if format:
            session.folder.keep_logs(read_logs(session.agent, workspace.home))
            write_atif(session.folder, session.spec.identity)
        else:
            if not workspace.out.is_symlink():
                _keep_atif(session.folder, workspace.out / RunFolder.TRAJECTORY)
            _write_missing_atif(session.folder, session.spec.identity)


def _write_missing_atif(folder: RunFolder, run: Identity) -> None:
    """For an agent that wrote none, it comes from the gateway's log."""
    if not (folder.root / folder.TRAJECTORY).exists() and any(
        one.api for one in folder.gateway_log().exchanges
    ):
        folder.declare(OutputFormat(kind=gateway_transcript.FORMAT))
        write_atif(folder, run)


def _keep_atif(folder: RunFolder, file: Path) -> None:
    if (data := tree.read_untrusted(file, TRANSCRIPT_BYTES)) is None:
        return
    try:
        folder.write_json(folder.TRAJECTORY, json.loads(data.decode("utf-8-sig", errors="replace")))
    except (ValueError, RecursionError):
        folder.write(folder.TRAJECTORY, data)
