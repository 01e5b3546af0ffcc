"""Tries everything that a session needs, short of calling the model."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from memkit.agents.manual import ManualAgent
from memkit.agents.vendor import VendorAgent
from memkit.config.protocol import Protocol, as_protocol
from memkit.errors import MemkitError
from memkit.memory import solutions
from memkit.memory.call_log import CallLogServer
from memkit.models.outcome import Outcome
from memkit.models.run_spec import Identity, RunSpec
from memkit.models.task import Task
from memkit.models.transcript import Transcript
from memkit.redact import Redactor
from memkit.sandbox.output import CappedOutput
from memkit.sandbox.workspace import new_workspace, scratch
from memkit.scoring.status import status_of
from memkit.session import preflight
from memkit.session.agent import native_format, run_agent
from memkit.session.delivery import delivery_for
from memkit.session.layout import lay_out
from memkit.session.settings import Bench
from memkit.storage.run_folder import RunFolder
from memkit.study.runner import task_material

VENDOR_START_S = 60
OTHER_START_S = 5


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    ok: bool | None  # None: it could not be tried
    detail: str


def diagnose(protocol: str | Path | Protocol) -> list[Diagnosis]:
    """The agent is started only where it can be cut off from the network, so nothing is spent."""
    with scratch() as space:
        return list(_examine(as_protocol(protocol), space))


def _examine(protocol: Protocol, space: Path) -> Iterator[Diagnosis]:
    agent, material = protocol.agent, task_material(protocol)
    yield Diagnosis(
        "protocol", True, f"{len(protocol.fixtures)} fixtures, {len(protocol.slots())} task sessions"
    )
    variables = _attempt(
        "variables", lambda: ", ".join(preflight.passed_environment(protocol)) or "none needed"
    )
    yield variables
    logins = _attempt("login files", lambda: ", ".join(preflight.login_files(protocol)))
    yield from [logins] if agent.login_files else []
    yield _attempt("cost", lambda: _cost(protocol))
    try:
        hidden = preflight.secrets_of(protocol, space / "study", material)
        sandbox = preflight.agent_sandbox(protocol, hidden, material)
    except MemkitError as error:
        yield Diagnosis("agent", False, str(error))
        return
    yield Diagnosis("sandbox", True, sandbox.name)
    try:
        tasks = preflight.prove_all(material, preflight.check_sandbox(protocol, sandbox), hidden, space, 2)
    except MemkitError as error:
        yield Diagnosis("fixtures", False, str(error))
        return
    yield Diagnosis("fixtures", True, "each is proved")
    passed = preflight.passed_environment(protocol) if variables.ok else {}
    files = preflight.login_files(protocol) if logins.ok else {}
    bench = replace(preflight.new_bench(protocol, sandbox, hidden, space, passed, files), timeout_s=30)
    task = next(iter(tasks.values()))
    helpers = {
        repr(one.memory): one
        for one in (protocol.default, *protocol.contexts.values())
        if one.memory.has_helper
    }
    for context in helpers.values():
        yield _attempt("helper", partial(_reach_helper, replace(bench, context=context), task))
    if isinstance(agent, ManualAgent):
        yield Diagnosis("agent", None, "you start it yourself")
    elif not sandbox.bubblewrap:
        yield Diagnosis(
            "agent", None, "it was found, but not started: without a sandbox that could cost money"
        )
    else:
        yield _attempt("agent", lambda: _start_offline(bench, task))
    yield from (Diagnosis("warning", None, text) for text in preflight.cautions(protocol, sandbox, passed))


def _attempt(subject: str, trial: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(subject, True, trial())
    except MemkitError as error:
        return Diagnosis(subject, False, str(error))


def _cost(protocol: Protocol) -> str:
    preflight.refuse_blind_budget(protocol)
    agent, limit = protocol.agent, protocol.settings.max_cost_usd
    source = "from 'agent.prices'" if agent.prices else "the agent's own figure, where it gives one"
    if not (agent.prices or agent.reports_cost):
        source = "not available without [agent.prices]"
    return f"{source}; " + (f"the study stops at ${limit:g}" if limit else "the study has no 'max_cost_usd'")


def trial_spec(task: str, sandbox: str) -> RunSpec:
    unknown = dict.fromkeys(name for name, field in Identity.model_fields.items() if field.is_required())
    counts = dict.fromkeys(("repetition", "attempt", "sequence"), 1)
    names = {"run_id": "trial", "task": task, "condition": "trial", "settings": {}}
    identity = Identity.model_validate({**unknown, **counts, **names, "sandbox": sandbox})
    return RunSpec(identity=identity, records=[], tracked_files={}, required_tests=[])


def _reach_helper(bench: Bench, task: Task) -> str:
    output, redactor = io.BytesIO(), Redactor({})
    with new_workspace(bench.scratch) as empty:
        workspace, _ = lay_out(
            bench, task, trial_spec(task.name, bench.sandbox.name), delivery_for(bench, []), empty
        )
        call_log = workspace.root / RunFolder.CALL_LOG
        shell = ["/bin/sh", "-lc" if isinstance(bench.agent, VendorAgent) else "-c"]
        with CallLogServer(workspace.kit / solutions.SOCKET, call_log, redactor):
            ending = bench.sandbox.run(
                [*shell, "memory recall --query trial"],
                workspace,
                env={},
                timeout_s=bench.timeout_s,
                stdout=CappedOutput(output, redactor),
            )
        if ending.code != 0 or not call_log.read_bytes():
            raise MemkitError(
                f"`memory recall` failed in a session: {output.getvalue().decode(errors='replace')}"
            )
    return "`memory recall` answered in a session, and the call is on the tape"


def _start_offline(bench: Bench, task: Task) -> str:
    def asking(transcript: Transcript) -> str | None:
        return "it got as far as its model" if transcript.infra_error or transcript.messages else None

    agent, outcome, spec = bench.agent, Outcome(), trial_spec(task.name, bench.sandbox.name)
    if isinstance(agent, VendorAgent) and not bench.passed_env and not bench.logins:
        bench = replace(bench, passed_env={agent.key_variables()[0]: "placeholder-key"})
    bench = replace(bench, timeout_s=VENDOR_START_S if native_format(agent) else OTHER_START_S)
    folder = RunFolder(bench.scratch / "trial", Redactor.for_variables(bench.passed_env))
    folder.create(spec)
    with new_workspace(bench.scratch) as empty:
        workspace, launch = lay_out(bench, task, spec, delivery_for(bench, []), empty)
        run_agent(bench, spec, workspace, launch, folder, outcome, asking)
    transcript = folder.transcript()
    status, reason = status_of(folder, spec, outcome, transcript)
    started = f"{agent.kind} ({agent.version(bench.protocol_folder)}) starts in the sandbox"
    if native_format(agent):
        if not (transcript and asking(transcript)):
            raise MemkitError(
                f"{agent.kind} did not get as far as its model: {reason or 'its output is unknown'}"
            )
        if "not logged in" in (transcript.infra_error or "").lower():
            raise MemkitError(f"{agent.kind} starts, but is not logged in; see to its key or login file.")
        return f"{started} and asks for its model; with the network off, the key was not tried"
    if status == "infra-error" and str(reason).startswith("the agent could not start"):
        raise MemkitError(str(reason))
    return started + (f"; with the network off it ended as {status} ({reason})" if outcome.exit_code else "")
