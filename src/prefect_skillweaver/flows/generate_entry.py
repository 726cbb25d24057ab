"""A flow's entry in `prefect.yaml`. Once written, only a pool or a schedule that is asked for is changed."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from prefect_skillweaver.errors import InputError
from prefect_skillweaver.flows.generate_yaml import LayoutError, Place, get, put
from prefect_skillweaver.plan import document

FILE = "prefect.yaml"
DEFAULT_POOL = "skillweaver"

# A worker starts each run in an empty folder, so `directory: .` would find nothing. This pair has `prefect deploy`
# fill in the project's folder, and keeps that path out of the file.
_STEP = "prefect.deployments.steps.set_working_directory"
_BUILD = [{_STEP: {"id": "project", "directory": "."}}]
_PULL = [{_STEP: {"directory": "{{ project.directory }}"}}]
_PULL_NOTE = "for workers on other machines, use git_clone"


@dataclass(frozen=True)
class Entry:
    """An entry as it now stands, and the text of its file."""

    text: str
    name: str
    pool: str
    scheduled: bool
    parameters: frozenset[str]
    """Those that the entry gives a value."""
    builds_without_pull: bool


def with_entry(text: str, name: str, entrypoint: str, *, pool: str | None, cron: str | None, force: bool) -> Entry:
    """Add a flow's entry to the text of a `prefect.yaml`, or bring its pool and schedule up to date."""
    file = _File(text, entrypoint, force)
    index = file.find(name)
    entry: Place = ("deployments", len(file.entries) if index is None else index)
    if index is None:
        file.add_shared_pull()
        file.put(entry, {"name": name, "entrypoint": entrypoint})
        if file.get("pull") is None and not file.get("build"):
            file.add_pull(entry)
    if pool or not file.get(*entry, "work_pool", "name"):
        file.set((*entry, "work_pool", "name"), pool or DEFAULT_POOL, "--pool")
    schedules = [each for each in [file.get(*entry, "schedule"), *(file.get(*entry, "schedules") or ())] if each]
    if cron and cron not in (get(schedule, ["cron"]) for schedule in schedules):
        if schedules and (len(schedules) > 1 or not file.get(*entry, "schedules", 0, "cron")):
            raise InputError(f"The entry {name} in {FILE} has a schedule of its own. Edit it there, without --cron.")
        file.set((*entry, "schedules", 0, "cron"), cron, "--cron")
    given = [file.get(*entry, "parameters"), *(get(schedule, ["parameters"]) for schedule in schedules)]
    return Entry(
        file.text,
        name=str(file.get(*entry, "name")),
        pool=str(file.get(*entry, "work_pool", "name")),
        scheduled=bool(cron or schedules),
        parameters=frozenset(key for values in given if isinstance(values, dict) for key in values),
        builds_without_pull=bool(file.get("build")) and file.get("pull") is None and file.get(*entry, "pull") is None,
    )


class _File:
    def __init__(self, text: str, entrypoint: str, force: bool) -> None:
        self.text, self.entrypoint, self.force = text, entrypoint, force
        try:
            self.data = document.loads(text)
        except ValueError as cause:
            raise InputError(f"{FILE} is not valid YAML: {cause}. Correct it there.") from cause
        self.entries = self.get("deployments") or []
        if not isinstance(self.data, dict | None) or not isinstance(self.entries, list):
            raise InputError(f"{FILE} must be a mapping whose `deployments` is a list. Correct it.")
        for entry in self.entries:
            if not isinstance(entry, dict) or not isinstance(entry.get("schedules"), list | None):
                raise InputError(f"Each of the `deployments` in {FILE} must be a mapping, and its `schedules` a list.")

    def get(self, *place: str | int) -> Any:
        return get(self.data, place)

    def find(self, name: str) -> int | None:
        """The flow's entry, even if it was renamed. Of several copies, the one with the flow's name."""
        named = [index for index, entry in enumerate(self.entries) if str(entry.get("name")) == name]
        own = [
            index
            for index, entry in enumerate(self.entries)
            if PurePosixPath(str(entry.get("entrypoint")).replace("\\", "/")) == PurePosixPath(self.entrypoint)
        ]
        if named and not own:
            raise InputError(f"{FILE} has another deployment called {name}. Give this one another name with --name.")
        return next((index for index in named if index in own), own[0] if own else None)

    def add_shared_pull(self) -> None:
        """Add a `pull` for the whole file, where it is just what Prefect would do for the other entries anyway."""
        special = (
            entry.get("pull") is None and ("build" in entry or get(entry, ["work_pool", "job_variables", "image"]))
            for entry in self.entries
        )
        if self.get("pull") is None and not self.get("build") and not any(special):
            self.add_pull(())

    def add_pull(self, holder: Place) -> None:
        self.put((*holder, "build"), _BUILD)
        self.put((*holder, "pull"), _PULL, _PULL_NOTE)

    def set(self, place: Place, value: str, option: str) -> None:
        """A comment beside the value holds its checksum, which tells a generated value from an edited one."""
        if (old := self.get(*place)) == value:
            return
        if old is not None and self._seal(option, old) not in self.text and not self.force:
            raise InputError(
                f"{FILE} says {old!r} where {option} says {value!r}, and that was set by hand. "
                f"Leave {option} out to keep it, or add --force to replace it."
            )
        seal = self._seal(option, value)
        self.put(place, value, seal)
        self.text = re.sub(rf"  # from {option} \(\w+\)(?=.*{re.escape(seal)})", "", self.text)

    def _seal(self, option: str, value: Any) -> str:
        return f"from {option} ({hashlib.sha256(f'{self.entrypoint} {value}'.encode()).hexdigest()[:6]})"

    def put(self, place: Place, value: Any, comment: str = "") -> None:
        try:
            self.text = put(self.text, place, value, comment=comment)
        except LayoutError:
            path = re.sub(r"\.(\d+)", r"[\1]", ".".join(map(str, place)))
            raise InputError(
                f"{path} in {FILE} cannot be set safely, because of an anchor or a {{...}} or [...] around it. "
                f"Write that part out in block style, or set it by hand to {document.dumps_json(value)}."
            ) from None
        self.data = document.loads(self.text)
