"""Tracebacks that show the user's code, and not the machinery that called it."""

from typing import TypeVar

from prefect_skillweaver.errors import SkillweaverError

E = TypeVar("E", bound=BaseException)

_MACHINERY = ("prefect_skillweaver.tasks", "prefect_skillweaver.skills", "prefect_skillweaver.flows", "prefect.")


def trimmed(error: E) -> E:
    """The same error. One of the product's own says all in its message, and its cause starts at the skill."""
    link: BaseException | None = error
    while isinstance(link, SkillweaverError):
        link.__traceback__, link.__suppress_context__ = None, True
        link = link.__cause__
    if link is not None and link is not error:
        frame = link.__traceback__
        while frame and frame.tb_frame.f_globals.get("__name__", "").startswith(_MACHINERY):
            frame = frame.tb_next
        link.__traceback__ = frame
    return error
