"""Sending a write at most once: claim it, send it, record how it ended."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

from prefect_skillweaver.errors import NotSentError, OutcomeUnknownError, SkillFailedError
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.tasks.journal import Journal
from prefect_skillweaver.tasks.places import Place
from prefect_skillweaver.tasks.records import Record
from prefect_skillweaver.values import NoJsonFormError, canonical

Send = Callable[[Callable[[], Awaitable[None]]], Awaitable[Any]]
"""Makes the call, and awaits its argument at the last moment before the call goes out."""

# By name, since every HTTP and database client has its own classes for these.
_NO_ANSWER = re.compile("Timeout|TimedOut|Connection|Disconnect|BrokenPipe|ReadError|ProtocolError|IncompleteRead")
_NO_CONTACT = re.compile("ConnectionRefused|ConnectError|ConnectTimeout|NewConnectionError|gaierror")


def arguments_digest(arguments: Mapping[str, Any], origin: Any) -> str:
    """Names a call's arguments. A value with no JSON form is named by `origin`, the kept results that it came from."""
    parts = {}
    for name, value in arguments.items():
        try:
            parts[name] = canonical(_in_order(value))
        except NoJsonFormError:
            parts[name] = canonical([type(value).__name__, origin])
    return hashlib.sha256(canonical(parts).encode()).hexdigest()


def _in_order(value: Any) -> Any:
    return sorted(map(canonical, value)) if isinstance(value, set | frozenset) else value


async def write_once(
    journal: Journal, place: Place, skill: Skill, arguments: str, send: Send, keep: Callable[[Any], Awaitable[Record]]
) -> Any:
    """Send the write at a place. If it is cancelled or gets no answer, its claim stands alone: outcome unknown."""
    claimed = False

    async def claim() -> None:
        nonlocal claimed
        may_send = journal.entry(place).state == "open" or skill.policy.idempotent
        claimed = may_send and await journal.claim(place, arguments)
        if not claimed:
            raise OutcomeUnknownError(f"{skill.id} was sent before, and its outcome is unknown.")

    try:
        value = await send(claim)
    except (NotSentError, SkillFailedError) as error:
        if isinstance(error, SkillFailedError) and _got_no_answer(error):
            raise OutcomeUnknownError(
                f"{str(error).rstrip('.')}. The write may have taken effect."
            ) from error.__cause__
        if claimed:
            await _despite_cancellation(journal.settle(place, done=False))
        raise

    async def record() -> None:
        await journal.settle(place, done=True, result=await keep(value))

    await _despite_cancellation(record())
    return value


async def _despite_cancellation(work: Awaitable[Any]) -> None:
    """An outcome that is known is recorded even as the run is cancelled."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task], timeout=10)
        raise


def _got_no_answer(error: SkillFailedError) -> bool:
    """Whether a skill raised because its own request timed out or was cut off, perhaps after it had taken effect."""
    names = " ".join(kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__)
    return bool(_NO_ANSWER.search(names)) and not _NO_CONTACT.search(names)


def _causes(error: BaseException | None, depth: int = 10) -> Iterator[BaseException]:
    if error is not None and depth:
        yield error
        for inner in (*getattr(error, "exceptions", ()), error.__cause__ or error.__context__):
            yield from _causes(inner, depth - 1)
