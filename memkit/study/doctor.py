"""Tries everything that a session needs, short of calling the model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from memkit.agents.base import Launch
from memkit.config.protocol import Protocol, as_protocol, capture_slots, condition_of
from memkit.config.user_classes import explaining_user_errors
from memkit.errors import MemkitError
from memkit.memory.base import SessionStore
from memkit.models.plan import Slot
from memkit.models.progress import Progress
from memkit.models.transcript import Transcript
from memkit.sandbox.base import Sandbox
from memkit.sandbox.process import run_for_output
from memkit.sandbox.workspace import new_workspace, scratch
from memkit.scoring.memory_faults import NEVER_CONNECTED, NOT_LOADED
from memkit.scoring.status import status_of
from memkit.session import preflight
from memkit.session.agent import Trial, logging_calls, run_agent
from memkit.session.network import REACHED_GATEWAY
from memkit.session.prepare import prepare_workspace, verify_memory
from memkit.session.session import InvalidRun, Session
from memkit.session.settings import StudySettings
from memkit.session.variables import unusable_values
from memkit.storage.run_folder import RunFolder
from memkit.study.freezing.compare import freeze
from memkit.study.run_specs import SpecBuilder
from memkit.study.trial_stores import prove_system
from memkit.words import few, plural

HELPER_S = 30
KNOWN_AGENT_S = 60  # it is stopped as soon as its transcript shows a request
OTHER_AGENT_S = 5
PROVED = "starts, finds a seeded record, and keeps two stores apart"
TRIAL_RECORDS = 10  # seeding a server with many more takes minutes


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    ok: bool | None  # None: it could not be tried
    detail: str


def diagnose(protocol: str | Path | Protocol, *, progress: Progress | None = None) -> list[Diagnosis]:
    """The agent is started only where it can be cut off from the network, so nothing is spent."""
    protocol, findings = as_protocol(protocol), list[Diagnosis]()
    with scratch() as space:
        try:
            with explaining_user_errors():
                for finding in _examine(protocol, space, progress or Progress()):
                    findings.append(finding)  # one at a time, so that an error keeps those before it
        except MemkitError as error:
            findings.append(Diagnosis("session", False, str(error)))
    return findings


def _examine(protocol: Protocol, space: Path, progress: Progress) -> Iterator[Diagnosis]:
    agent, sources = protocol.agent, preflight.fixture_sources(protocol, afresh=True)
    yield Diagnosis(
        "protocol",
        True,
        f"{plural(len(protocol.fixtures), 'fixture')}, {plural(len(protocol.slots()), 'task session')}",
    )
    variables = _attempt(
        "variables", lambda: ", ".join(preflight.passed_environment(protocol)) or "none needed"
    )
    passed_env = preflight.passed_environment(protocol) if variables.ok else {}
    unusable = [Diagnosis("variables", False, text) for text in unusable_values(agent, passed_env)]
    yield from unusable if unusable and variables.ok else [variables, *unusable]
    logins = _attempt("login files", lambda: ", ".join(preflight.login_files(protocol)))
    if agent.login_files:
        yield logins
    yield _attempt("cost", lambda: _cost(protocol))
    try:
        preflight.refuse_unusable_memory(protocol)
        hidden = preflight.paths_to_hide(protocol, space / "study", sources)
        sandbox = preflight.agent_sandbox(protocol, hidden, sources)
    except MemkitError as error:
        yield Diagnosis("agent", False, str(error))
        return
    yield Diagnosis("sandbox", True, sandbox.description)
    yield (network := _attempt("network", lambda: _network(protocol, sandbox)))
    if not network.ok:
        return
    login_files = preflight.login_files(protocol) if logins.ok else {}
    settings = StudySettings(protocol, sources, hidden, sandbox, space, passed_env, login_files)
    try:
        settings = preflight.prove_tasks(settings, 2)
    except MemkitError as error:
        yield Diagnosis("fixtures", False, str(error))
        return
    yield Diagnosis("fixtures", True, "each one passed its proof")
    preflight.install_systems(protocol, progress)
    yield from (proofs := list(_prove_systems(settings)))
    if any(proof.ok is False for proof in proofs):
        return
    without_key = not passed_env and not login_files
    yield from _try_sessions(
        replace(settings, passed_env=agent.dummy_variables()) if without_key else settings
    )
    yield from (Diagnosis("warning", None, text) for text in preflight.cautions(settings))


def _prove_systems(settings: StudySettings) -> Iterator[Diagnosis]:
    protocol = settings.protocol
    used = (one for name, one in protocol.conditions.items() if protocol.first_with_memory_of(one) == name)
    for condition in (one for one in used if one.memory.writable):
        label, system = protocol.label_of(condition), condition.memory.without_endpoint()
        if not system:
            yield Diagnosis("system", None, f"{label} was not tried, because its own model could cost money")
            continue
        with new_workspace(settings.scratch) as workspace:
            native, redactor = protocol.agent.native_memory(), settings.redactor
            like = SessionStore(
                workspace, settings.sandbox, protocol.folder, native=native, redactor=redactor
            )
            try:
                if prove_system(system, like):
                    aside = " (its endpoint was not tried)" if condition.memory.own_endpoint() else ""
                    yield Diagnosis("system", True, f"{label} {PROVED}{aside}")
            except MemkitError as error:
                yield Diagnosis("system", False, redactor.text(f"{label}: {error}"))


def _try_sessions(settings: StudySettings) -> Iterator[Diagnosis]:
    """Prepares a real session of each condition. What is the same in several of them is tried once."""
    protocol = settings.protocol
    specs = SpecBuilder(settings, freeze(settings, settings.scratch / "study", {}))
    helpers: dict[str, Diagnosis] = {}
    starts: dict[str, Diagnosis] = {}
    faults = []
    for slot in _first_of_each_condition([*protocol.slots(), *capture_slots(protocol)], settings):
        where = "a capture session" if slot.kind == "capture" else f"the condition {slot.condition}"
        if condition_of(protocol, slot.kind, slot.task, slot.condition).memory.own_endpoint():
            continue  # seeding would call its model
        try:
            with _prepared(specs, slot) as (session, launch):
                memory, delivered = session.condition.memory, session.delivered
                if memory.trial_command and repr(memory) not in helpers:
                    helpers[repr(memory)] = _attempt("helper", partial(_call_helper, session))
                files = sorted(name for name in delivered.files if not delivered.in_store(name))
                key = repr((session.condition.systems, files, session.task.image))
                if settings.sandbox.isolates and key not in starts:
                    starts[key] = _attempt("agent", partial(_start_offline, session, launch, where))
        except (MemkitError, InvalidRun) as error:
            faults.append(Diagnosis("memory", False, f"in {where}, {error}"))
    yield from faults or [Diagnosis("memory", True, "each condition delivers its records, and no others")]
    yield from dict.fromkeys([*helpers.values(), *starts.values()])
    if protocol.agent.started_by_hand:
        yield Diagnosis("agent", None, "you start it yourself")
    elif not settings.sandbox.isolates:
        yield Diagnosis(
            "agent", None, "it was found, but not started: without a sandbox that could cost money"
        )


def _first_of_each_condition(slots: Sequence[Slot], settings: StudySettings) -> list[Slot]:
    """In each image."""
    first: dict[tuple[str, str, str | None], Slot] = {}
    for slot in slots:
        first.setdefault((slot.kind, slot.condition, settings.task_of(slot).image), slot)
    return list(first.values())


@contextmanager
def _prepared(specs: SpecBuilder, slot: Slot) -> Iterator[tuple[Session, Launch]]:
    settings, spec = specs.settings, specs.build(slot, attempt=1, sequence=1)
    if condition_of(settings.protocol, slot.kind, slot.task, slot.condition).memory.has_entries:
        spec = spec.model_copy(update={"records": spec.records[:TRIAL_RECORDS]})
    folder = RunFolder(settings.scratch / spec.identity.run_id, settings.redactor)
    folder.create(spec)
    with new_workspace(settings.scratch) as workspace:
        session = Session(spec, settings, workspace, folder)
        with session.resources:
            launch = prepare_workspace(session)
            verify_memory(session, launch)
            yield session, launch


def _attempt(subject: str, trial: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(subject, True, trial())
    except MemkitError as error:
        return Diagnosis(subject, False, str(error))


def _cost(protocol: Protocol) -> str:
    preflight.refuse_budget_without_cost(protocol)
    agent, limit = protocol.agent, protocol.settings.max_cost_usd
    source = "from 'agent.prices'" if agent.prices else "the agent's own figure, where it gives one"
    if not (agent.prices or agent.reports_cost):
        source = "not available without [agent.prices]"
    return f"{source}; " + (f"the study stops at ${limit:g}" if limit else "the study has no 'max_cost_usd'")


def _network(protocol: Protocol, sandbox: Sandbox) -> str:
    preflight.refuse_unusable_network(protocol, sandbox)
    if protocol.uses_gateway:
        endpoint = protocol.agent.model_endpoint()
        places = [*([endpoint.url] if endpoint else []), *protocol.settings.allow_hosts]
        return f"the gateway forwards to {', '.join(places) or 'no host'}"
    is_cut_off = sandbox.isolates and (protocol.agent.is_scripted or protocol.settings.network != "open")
    return "none" if is_cut_off else "open: sessions share this machine's"


def _call_helper(session: Session) -> str:
    command = session.condition.memory.trial_command
    shell = ["/bin/sh", "-lc" if session.agent.uses_login_shell else "-c"]
    with logging_calls(session):
        ending, stdout, stderr = run_for_output(
            session.sandbox, [*shell, command], session.workspace, HELPER_S
        )
    # In a session by hand the helper keeps the log itself. Either is removed, since the agent comes next.
    logs = [place / RunFolder.CALL_LOG for place in (session.folder.root, session.workspace.out)]
    logged = any(log.exists() and log.read_bytes() for log in logs)
    for log in logs:
        log.unlink(missing_ok=True)
    if ending.code != 0 or not logged:
        raise MemkitError(f"`{command}` failed in a session: {(stdout + stderr).decode(errors='replace')}")
    return f"`{command}` answered in a session, and the call was logged"


def _start_offline(session: Session, launch: Launch, where: str) -> str:
    agent, outcome = session.agent, session.outcome
    has_route = session.settings.protocol.gateway_endpoint

    def asking(transcript: Transcript) -> str | None:
        return REACHED_GATEWAY if transcript.infra_error or (transcript.messages and not has_route) else None

    run_agent(
        session,
        launch,
        Trial(KNOWN_AGENT_S if agent.transcript_format or has_route else OTHER_AGENT_S, asking),
    )
    transcript = session.folder.transcript()
    status, reason = status_of(session.folder, session.spec, outcome, transcript)
    started = f"{agent.kind} ({session.spec.identity.agent_version}) starts in the sandbox"
    if (outcome.fault and has_route) or reason in (NEVER_CONNECTED, NOT_LOADED):
        raise MemkitError(f"in {where}, {reason}")
    if has_route and session.folder.gateway_log().exchanges:
        return f"{started} and calls the gateway, which forwarded nothing, so the key was not tried"
    if has_route and not agent.login_files:
        refused = session.folder.gateway_log().refused_hosts
        cause = f"it asked for {few(refused)} instead" if refused else transcript and transcript.infra_error
        raise MemkitError(
            f"in {where}, {agent.kind} sent no model call to the gateway: "
            f"{cause or reason or 'it ended without one'}"
        )
    if agent.transcript_format:
        if not (transcript and asking(transcript)):
            raise MemkitError(
                f"in {where}, {agent.kind} did not get as far as its model: "
                f"{reason or 'its output is unknown'}"
            )
        if "not logged in" in (transcript.infra_error or "").lower():
            raise MemkitError(f"{agent.kind} starts, but is not logged in; check its key or login file.")
        return f"{started} and asks for its model; with the network off, the key was not tried"
    if status == "infra-error" and str(reason).startswith("the agent could not start"):
        raise MemkitError(f"in {where}, {reason}")
    return (
        f"{started}; with the network off it ended as {status} ({reason})" if outcome.exit_code else started
    )
