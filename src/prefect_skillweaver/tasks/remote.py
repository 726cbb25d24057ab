"""Calls on a Dask cluster. Only the call travels: the journal, the limits and speculation stay with the flow."""

import asyncio
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import cloudpickle
from prefect import Flow, Task
from prefect.context import hydrated_context, serialize_context

from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.errors import CallError, LibraryError, NotSentError, OutcomeUnknownError, SkillFailedError
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill


@dataclass(frozen=True)
class _Job:
    """One call as it is sent. The arguments stay pickled until the worker has imported the types that they need."""

    key: str
    skill: str
    home: tuple[Path, tuple[str | Path, ...]] | Callable[..., Any]
    """Where the worker finds the skill: a folder and its sources, or else the function itself."""
    arguments: bytes
    context: dict[str, Any]
    repeatable: bool


class Cluster:
    """Sends calls of Python skills to the workers of a flow's DaskTaskRunner."""

    def __init__(self, task_runner: Any, library: Library) -> None:
        self._task_runner, self._library = task_runner, library
        self._client: Any = None
        self._connecting = asyncio.Lock()

    @classmethod
    def of(cls, task_runner: Any, library: Library) -> "Cluster | None":
        dask = sys.modules.get("prefect_dask")
        return cls(task_runner, library) if dask and isinstance(task_runner, dask.DaskTaskRunner) else None

    async def connect(self) -> None:
        async with self._connecting:
            if self._client is None:
                self._client = await asyncio.to_thread(lambda: self._task_runner.client)

    async def call(self, skill: Skill, arguments: Mapping[str, Any]) -> Any:
        try:
            job = await asyncio.to_thread(self._job, skill, arguments)
            future = await asyncio.to_thread(self._client.submit, _work, cloudpickle.dumps(job), key=job.key)
        except Exception as cause:
            raise NotSentError(
                f"{skill.id} cannot be sent to Dask: {cause}. All that it is given must pickle."
            ) from cause
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        future.add_done_callback(lambda _: loop.call_soon_threadsafe(ended.set))
        try:
            await ended.wait()
            value, error, reason = cloudpickle.loads(await asyncio.to_thread(future.result))
        except Exception as lost:
            raise OutcomeUnknownError(f"{skill.id} was sent to Dask and gave no answer: {lost!r}.") from lost
        finally:
            future.release()
        if error:
            raise error from reason
        return value

    def _job(self, skill: Skill, arguments: Mapping[str, Any]) -> _Job:
        assert skill.function is not None
        library = self._library
        files = tuple(source for source in library.sources if isinstance(source, str | Path))
        home = (library.config.root, files) if len(files) == len(library.sources) else skill.function
        repeatable = skill.policy.read_only or skill.policy.idempotent
        key = f"{skill.name}-{uuid4().hex}"
        return _Job(key, skill.id, home, cloudpickle.dumps(arguments), _light_context(), repeatable)


def _light_context() -> dict[str, Any]:
    """Prefect's context, so that a skill's logs reach its task run, without the run's own state."""
    context: dict[str, Any] = serialize_context() | {"asset_context": {}}
    for kind in ("flow", "task"):
        part = context[f"{kind}_run_context"]
        part |= {kind: part[kind].name, "parameters": {}}
    return context


@lru_cache(maxsize=16)
def _library(root: Path, sources: tuple[str | Path, ...]) -> Library:
    return Library(config=Config(root=root, sources=tuple(map(str, sources))))


def _work(payload: bytes) -> bytes:
    """Runs on a worker, and gives the pickle of a value, an error and its cause."""
    job: _Job = cloudpickle.loads(payload)
    try:
        return bytes(cloudpickle.dumps((_call(job), None, None)))
    except CallError as error:
        try:
            cloudpickle.loads(answer := cloudpickle.dumps((None, error, error.__cause__)))
        except Exception:
            # Without its cause nobody can tell a refusal from a lost answer.
            unsure = isinstance(error, SkillFailedError) and not job.repeatable
            answer = cloudpickle.dumps((None, OutcomeUnknownError(str(error)) if unsure else error, None))
        return bytes(answer)


def _call(job: _Job) -> Any:
    from distributed import Event

    if not job.repeatable:
        # Dask runs a task again, unasked, when the worker that had it dies.
        begun = Event(job.key)
        if begun.is_set():
            raise OutcomeUnknownError(f"The Dask worker that ran {job.skill} died. The write may have taken effect.")
        begun.set()
    library = Library(job.home) if callable(job.home) else _library(*job.home)
    try:
        skill = next(iter(library.skills.values())) if callable(job.home) else library.get(job.skill)
    except LibraryError as cause:
        raise NotSentError(f"{cause} Each Dask worker needs the skills' files at the same paths.") from None
    flow, task = job.context["flow_run_context"], job.context["task_run_context"]
    flow["flow"], task["task"] = Flow(_stand_in, name=flow["flow"]), Task(_stand_in, name=task["task"])
    with hydrated_context(job.context):
        return asyncio.run(library.call(skill, cloudpickle.loads(job.arguments)))


def _stand_in() -> None:
    """Gives a worker's context a flow and a task to name."""
