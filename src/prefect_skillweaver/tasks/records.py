"""Create-only records on the Prefect server, kept as flow-run inputs. Of racing writers, exactly one wins."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID, uuid4

from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import PrefectHTTPStatusError

from prefect_skillweaver.values import canonical

Record = dict[str, Any]

_PAGE = 5_000


def digest(*parts: Any) -> str:
    """A short name for some JSON data, fit for a record's key."""
    return hashlib.sha256(canonical(parts).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Records:
    """The records of one run."""

    client: PrefectClient
    holder: UUID
    prefix: str = "skillweaver-run-"

    @classmethod
    async def of(cls, client: PrefectClient, run: FlowRun) -> Self:
        """A parent's retry starts its subflows afresh, so a subflow's records live on the outermost run."""
        place = []
        while run.parent_task_run_id:
            call = await client.read_task_run(run.parent_task_run_id)
            if call.flow_run_id is None:
                break
            # The key counts the parent's calls of this flow; a call from inside a task has a random one.
            place.append([str(run.flow_id), run.parameters, call.dynamic_key])
            run = await client.read_flow_run(call.flow_run_id)
        return cls(client, run.id, f"skillweaver-{digest(place)}-") if place else cls(client, run.id)

    async def create(self, key: str, record: Record) -> bool:
        """Store a record, unless another writer has taken the key."""
        stamped = record | {"writer": uuid4().hex}
        try:
            await self.client.create_flow_run_input(self.holder, self.prefix + key, json.dumps(stamped))
        except PrefectHTTPStatusError as error:
            if error.response.status_code != 409:
                raise
            # The client repeats a request whose answer was lost, so the winner may be this very call.
            return (await self.read(key) or {}).get("writer") == stamped["writer"]
        return True

    async def read(self, key: str) -> Record | None:
        try:
            record: Record = json.loads(await self.client.read_flow_run_input(self.holder, self.prefix + key))
        except PrefectHTTPStatusError as error:
            if error.response.status_code != 404:
                raise
            return None
        return record

    async def read_all(self) -> dict[str, Record]:
        # The API has no offset, and a list of keys to leave out outgrows the database's limit on variables.
        limit = _PAGE
        while len(found := await self.client.filter_flow_run_input(self.holder, self.prefix, limit, set())) == limit:
            limit *= 8
        return {entry.key.removeprefix(self.prefix): json.loads(entry.value) for entry in found}
