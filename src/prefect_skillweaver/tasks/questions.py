"""Waiting for a person: one Prefect pause for input, for all that an attempt could not decide."""

import asyncio
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import PrefectHTTPStatusError
from prefect.input import RunInput, keyset_from_paused_state
from prefect.states import Paused, Suspended
from prefect.utilities.engine import propose_state
from pydantic import Field, create_model

from prefect_skillweaver.errors import RunError
from prefect_skillweaver.tasks import markdown
from prefect_skillweaver.tasks.calls import Request
from prefect_skillweaver.tasks.journal import Journal
from prefect_skillweaver.tasks.places import Place, resume_command
from prefect_skillweaver.tasks.records import Record, digest
from prefect_skillweaver.values import shorten, to_display

Reason = Literal["approval", "unknown_outcome", "arguments_changed"]

POLL_SECONDS = 1.0
SHOWN_A_CALL = 50_000
SHOWN_IN_ALL = 2_000_000
_WHY = {
    "approval": "needs approval",
    "unknown_outcome": "may or may not have taken effect",
    "arguments_changed": "was sent with other arguments than these",
}


@dataclass(frozen=True)
class Wait:
    """A call that only a person can release. An approval covers all the calls of its step, named by `covers`."""

    request: Request
    reason: Reason
    covers: str = ""


def advice(waits: Sequence[Wait], run: FlowRun) -> str:
    """What a person can do next, in one paragraph."""
    causes = dict.fromkeys(
        f"{wait.request.place.step if wait.reason == 'approval' else wait.request.place} {_WHY[wait.reason]}"
        for wait in waits
    )
    command = resume_command(run.id, [(wait.reason, wait.request.place) for wait in waits])
    return f"{shorten('; '.join(causes), 600)}. Decide with Resume in the run's menu, or with: {command}"


async def record(
    journal: Journal, run: FlowRun, waits: Sequence[Wait], redact: Callable[[str], str], *, alive: bool, **more: Any
) -> list[Record]:
    """Put what is waited for in the journal. `alive` says that this process stays to go on with the run."""
    calls: list[Record] = []
    room = SHOWN_IN_ALL
    for wait in waits:
        place = wait.request.place
        arguments = _redacted(to_display(dict(wait.request.arguments)), redact)
        if len(shown := json.dumps(arguments, ensure_ascii=False)) > (limit := max(min(room, SHOWN_A_CALL), 200)):
            arguments = {"$preview": shorten(shown, limit)}
        room -= min(len(shown), limit)
        subject = Place(place.step) if wait.reason == "approval" else place
        calls.append(
            {"step": place.step, "item": place.item, "reason": wait.reason, "skill": wait.request.skill.id}
            | {"arguments": arguments, "covers": wait.covers, "field": _field(subject, wait.reason)}
            | {"tries": journal.entry(place).tries}
        )
    await journal.ask({"run": str(run.id), "calls": calls, "alive": alive} | more)
    return calls


def _redacted(data: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {key: _redacted(item, redact) for key, item in data.items()}
    if isinstance(data, list):
        return [_redacted(item, redact) for item in data]
    return redact(data) if isinstance(data, str) else data


def _field(place: Place, reason: Reason) -> str:
    plain = re.fullmatch(r"[a-z]\w*", place.step, re.ASCII) and not isinstance(place.item, str)
    name = place.step if plain else digest(place.step, place.item)
    if reason == "approval":
        return f"approve_{name}"
    return f"outcome_{name}" if place.item is None or not plain else f"item_{place.item}_of_{name}"


async def pause(
    journal: Journal, run: FlowRun, waits: Sequence[Wait], redact: Callable[[str], str], *, suspend: bool, alive: bool
) -> State[Any]:
    """Pause the run with a form, and no deadline. A suspended run gives its worker back."""
    kind = Suspended if suspend else Paused
    state: State[Any] = kind(pause_key=f"skillweaver-{journal.attempt}", message=advice(waits, run))
    keys: Any = keyset_from_paused_state(state)
    state.state_details.run_input_keyset = keys
    calls = await record(journal, run, waits, redact, alive=alive, answer=keys["response"])
    state = await propose_state(journal.records.client, state, flow_run_id=run.id)
    if not state.is_paused():
        raise RunError(f"The run cannot wait for a person, as it is {state.name}. {advice(waits, run)}")
    await _form(calls).asave(keys, flow_run_id=run.id)
    return state


async def until_resumed(journal: Journal, run: FlowRun) -> State[Any] | None:
    """The run's state, once it is no longer paused."""
    while (state := (await journal.records.client.read_flow_run(run.id)).state) and state.is_paused():  # noqa: ASYNC110
        await asyncio.sleep(POLL_SECONDS)
    return state


def _form(calls: Sequence[Record]) -> type[RunInput]:
    fields: dict[str, Any] = {}
    groups: dict[str, list[Record]] = {}
    for call in calls:
        groups.setdefault(call["field"], []).append(call)
    sections = []
    for name, group in groups.items():
        first = group[0]
        if first["reason"] == "approval":
            title = f"Approve {first['step']}" + (f" ({len(group)} calls)" if len(group) > 1 else "")
            fields[name] = bool, Field(False, title=title)
        else:
            title = f"Outcome of {Place(first['step'], first['item'])}"
            fields[name] = Literal["undecided", "done", "not-done"], Field("undecided", title=title)
        indent = 2 if len(group) == 1 else None
        lines = "\n".join(json.dumps(call["arguments"], ensure_ascii=False, indent=indent) for call in group)
        heading = f"**{markdown.text(title)}**: {markdown.text(first['skill'])} {_WHY[first['reason']]}."
        sections += [heading, markdown.block(lines, "json")]
    form = create_model("Decision", __base__=RunInput, **fields)
    return form.with_initial_data(
        description="\n\n".join(
            [
                *sections,
                "Set what you have decided, then resume. What you leave is asked again. To refuse, cancel the run.",
            ]
        )
    )


async def apply_answers(journal: Journal) -> None:
    """Journal what was entered in the forms of earlier pauses. An answer holds for the calls that it was shown."""
    for question in journal.questions.values():
        if "answer" not in question:
            continue
        try:
            answer = json.loads(await journal.records.client.read_flow_run_input(question["run"], question["answer"]))
        except PrefectHTTPStatusError as error:
            if error.response.status_code != 404:
                raise
            continue
        for call in question["calls"]:
            given, place = answer.get(call["field"]), Place(call["step"], call["item"])
            if call["reason"] == "approval":
                if given is True and not journal.approved(place.step, call["covers"]):
                    await journal.approve(place.step, call["covers"], by="form")
            elif given in ("done", "not-done"):
                entry = journal.entry(place)
                if entry.tries == call["tries"] and (entry.state == "unknown" or entry.arguments):
                    await journal.settle(place, done=given == "done", result=entry.result, by_person=True)
