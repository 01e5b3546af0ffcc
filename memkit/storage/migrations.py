"""The schema of runs.db. Append only: a released migration is never edited."""

from sqlite_utils import Database, Migrations

migrations = Migrations("memkit")


@migrations()
def m001_runs(db: Database) -> None:
    # Lists and objects are JSON text. NULL is unknown.
    db.execute(
        """
        create table runs (
            run_id text primary key, session_id text unique, sequence integer not null,
            task text not null, condition text not null,
            repetition integer not null, attempt integer not null,
            position integer, folder text, kind text not null, source text not null,
            control text, variant text, verdict text,
            status text not null, reason text, passed integer, exit_code integer,
            record_ids text, evidence_status text, retrieved integer, false_matches text,
            applicability text, shortcut_trace integer, looked_first text,
            created text, modified text, deleted text, undone text,
            started_at text, elapsed_s real, cost_usd real, interventions integer, intervention_notes text,
            input_tokens integer, cache_read_tokens integer, cache_write_tokens integer,
            output_tokens integer, reasoning_tokens integer, usage_partial integer,
            agent text, agent_version text, model text, skill_version text, settings text,
            revision text, sandbox text, memkit_version text, notes text
        )
        """
    )
    db.execute(
        "create unique index one_row_an_attempt on runs (task, condition, repetition, attempt)"
        " where kind = 'task' and source = 'run'"
    )


@migrations()
def m002_control_findings(db: Database) -> None:
    db.execute("alter table runs add column verdict_reason text")
    db.execute("alter table runs add column wrote_nothing integer")
    for name in ("findings", "review_questions", "helper_refusals"):
        db.execute(f"alter table runs add column {name} text not null default '[]'")


@migrations()
def m003_sources(db: Database) -> None:
    for name in ("split", "protocol_fingerprint", "cost_source"):
        db.execute(f"alter table runs add column {name} text")
    db.execute("alter table runs add column unsplit_tokens integer")
    db.execute("alter table runs add column entered text not null default '[]'")
    db.execute("update runs set cost_source = 'agent' where cost_usd is not null")


@migrations()
def m004_journal(db: Database) -> None:
    db.execute(
        "create table labels (at text, run_id text, reviewer text, reviewer_kind text, question text,"
        " answer text, note text, blind integer)"
    )
    db.execute(
        "create table decisions (at text, attempts integer, allows_deployment integer, intent text,"
        " allowed_actions text, denied_actions text, reasons text, changes text)"
    )
    db.execute("create table earlier_scores (at text, run_id text, changed text, earlier text)")


@migrations()
def m005_context_and_criteria(db: Database) -> None:
    for name in ("selection", "receipt", "duplicates", "stale_claims", "measures", "images"):
        db.execute(f"alter table runs add column {name} text")
    db.execute("alter table runs add column criteria text not null default '[]'")
    db.execute("alter table runs add column questions_asked integer")
    db.execute("alter table runs add column plan_approved_s real")
    db.execute("alter table runs add column corrections integer")


@migrations()
def m006_applicability_source(db: Database) -> None:
    db.execute("alter table runs add column applicability_source text")
    db.execute("alter table runs add column looked_first_source text")
    db.execute(
        "update runs set applicability_source = case when applicability = 'misapplied' then 'observed'"
        " else 'inferred' end where source != 'import' and applicability is not null"
    )
    db.execute(
        "update runs set looked_first_source = 'inferred' where source != 'import'"
        " and (looked_first like '%: true%' or looked_first like '%: false%')"
    )


@migrations()
def m007_gateway(db: Database) -> None:
    db.execute("alter table runs add column retrieved_source text")
    db.execute("alter table runs add column model_calls integer")
    db.execute("alter table runs add column tool_calls integer")


@migrations()
def m008_memory_systems(db: Database) -> None:
    db.execute("alter table runs add column memory_system text")
    db.execute("alter table runs add column memory_tokens integer")
    db.execute("alter table runs add column memory_cost_usd real")
    db.execute("alter table runs add column seeding_cost_usd real")


@migrations()
def m009_chains(db: Database) -> None:
    db.execute("alter table runs add column chain text")
    db.execute("alter table runs add column step integer")
    db.execute("alter table runs add column store_change text")


@migrations()
def m010_decided_condition(db: Database) -> None:
    db.execute("alter table decisions add column condition text")
