"""Asking the model: paced, retried within bounds, counted, and checked."""

import asyncio
import json
import logging
import random
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from prefect_skillweaver.config.llm import LLMConfig
from prefect_skillweaver.errors import LLMError
from prefect_skillweaver.llm import usage
from prefect_skillweaver.llm.endpoint import Endpoint
from prefect_skillweaver.llm.prompts import Message, assistant, user
from prefect_skillweaver.plan.arguments import misfit
from prefect_skillweaver.plan.schemas import Shape
from prefect_skillweaver.skills.mcp.loop import submit
from prefect_skillweaver.skills.model import Schema
from prefect_skillweaver.values import shorten

if TYPE_CHECKING:
    from prefect_skillweaver.llm.transport import Completion, Transport

T = TypeVar("T")

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0

logger = logging.getLogger(__name__)
_lock = threading.Lock()
_transports: dict[Endpoint, "Transport"] = {}
"""One a server for the whole process, so that all runs share its connections and its pace."""


def wait(work: Coroutine[Any, Any, T]) -> T:
    """The sync entry. Ctrl-C cancels the request."""
    future = submit(work)
    try:
        return future.result()
    finally:
        future.cancel()


class Model:
    """The model that `[llm]` names. It may be asked from any thread or event loop."""

    def __init__(self, settings: LLMConfig) -> None:
        self.settings = settings
        self._transport: Transport | None = None

    async def ask(
        self,
        messages: Sequence[Message],
        schema: Schema | None = None,
        *,
        purpose: str,
        check: Callable[[Any], str | None] | None = None,
        on_text: Callable[[str], object] | None = None,
        since: float | None = None,
    ) -> Any:
        """The answer: text, or data that fits a schema. Raises LLMError.

        Args:
            messages: The prompt.
            schema: What the server is to hold the answer to. Servers may not, so the answer is checked here.
            purpose: What the tokens are counted under.
            check: Says why an answer is of no use, in place of the schema.
            on_text: Gets the answer so far as it streams in, on another thread.
            since: When this request's loop began, by `time.monotonic`. Older loops go first at a busy server.
        """
        transport = self._transport or await asyncio.to_thread(self._connect)
        settings, shown = self.settings, list(messages)
        body: dict[str, Any] = {"temperature": settings.temperature, "top_p": settings.top_p}
        body["max_tokens"] = settings.max_output
        if schema is not None:
            named = {"name": purpose.partition(" ")[0], "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        for _ in range(settings.retries + 1):
            prompt = [{**message, "content": self.masked(message["content"])} for message in shown]
            sending = self._send(transport, {**body, "messages": prompt}, purpose, on_text, since or time.monotonic())
            completion = await asyncio.wrap_future(submit(sending))
            if completion.cut_off:
                fault, advice = "it was cut off before its end", "Raise max_output under [llm], or use a larger model."
                shown = [*messages, assistant("…"), user("That answer was too long. Answer again, briefly.")]
                continue
            text = self.masked(completion.text)
            if schema is None:
                return text
            try:
                answer = json.loads(text, parse_constant=_no_constant)
                found = check(answer) if check else misfit(answer, Shape.of(schema))
            except (ValueError, RecursionError):
                found = f"it is not valid JSON: {shorten(text, 80)!r}"
            if found is None:
                return answer
            fault, advice = found, "Use a server that enforces response_format, or a larger model."
            shown = [*messages, assistant(shorten(text, 2000)), user(f"That answer is of no use, as {fault}. Redo it.")]
        raise LLMError(f"The model gave no usable answer for {purpose}{_tries(settings.retries)}: {fault}. {advice}")

    def masked(self, text: str) -> str:
        """Text without the key, which a result may hold, and without lone surrogates, which UTF-8 cannot."""
        # A stand-in for a key, such as EMPTY, is also an ordinary word.
        endpoint = (self._transport or self._connect()).endpoint
        return endpoint.redact(text, shortest=8).encode(errors="replace").decode()

    def _connect(self) -> "Transport":
        from prefect_skillweaver.llm.transport import Transport

        endpoint = Endpoint.of(self.settings)
        with _lock:
            self._transport = _transports[endpoint] = _transports.get(endpoint) or Transport(endpoint)
        return self._transport

    async def _send(
        self,
        transport: "Transport",
        body: dict[str, Any],
        purpose: str,
        on_text: Callable[[str], object] | None,
        since: float,
    ) -> "Completion":
        from prefect_skillweaver.llm.transport import TransientError

        settings, failures = self.settings, 0
        while True:
            try:
                async with transport.pacer.turn(since) if settings.pacing else nullcontext():
                    completion = await transport.complete(body, settings.timeout, on_text or (lambda text: None))
            except TransientError as error:
                usage.record(purpose, usage.Usage(requests=1))
                if failures == settings.retries or error.seconds > LONGEST_PAUSE:
                    raise LLMError(f"The request to the model failed{_tries(failures)}. {error}") from None
                logger.info("Asking the model again. %s", error)
                pause = min(FIRST_PAUSE * 2**failures * random.uniform(0.75, 1.25), LONGEST_PAUSE)
                await asyncio.sleep(max(pause, error.seconds))
                failures += 1
            else:
                usage.record(purpose, completion.usage)
                return completion


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _tries(retries: int) -> str:
    return f" in {retries + 1} tries" if retries else ""
