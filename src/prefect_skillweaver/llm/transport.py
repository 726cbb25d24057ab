"""One request to the model's server, and what its failure means. All of this runs on the connections' own loop."""

import asyncio
import io
import re
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import httpx2
import openai

from prefect_skillweaver.errors import LLMError
from prefect_skillweaver.llm.endpoint import Endpoint
from prefect_skillweaver.llm.pacing import Load, Pacer
from prefect_skillweaver.llm.usage import Usage
from prefect_skillweaver.values import shorten

MAX_ANSWER = 1_000_000
CHARACTERS_A_TOKEN = 4
"""For a server that reports no counts."""
_MAX_BLANK = 200
# vLLM and llama.cpp close an idle connection after 5 s, and a request sent just then is lost.
_CONNECTIONS = httpx2.Limits(max_connections=None, keepalive_expiry=2)
_TOO_LONG = re.compile(r"context[ _](length|size|window)|too long|max_model_len|too many tokens", re.IGNORECASE)


class TransientError(LLMError):
    """A failure that another try may not meet."""

    seconds: float = 0
    """How long the server asked to be left alone."""


@dataclass(frozen=True)
class Completion:
    text: str
    usage: Usage
    cut_off: bool


class Transport:
    """The connections to one server."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.pacer = Pacer(self.load)
        self._model = endpoint.model
        # With no key of its own, the SDK would send OPENAI_API_KEY to whichever server this is.
        self._client = openai.AsyncOpenAI(
            base_url=endpoint.base_url,
            api_key=endpoint.key or "none",
            max_retries=0,
            timeout=None,
            http_client=openai.DefaultAsyncHttpxClient(limits=_CONNECTIONS),
        )

    async def complete(self, body: Mapping[str, Any], seconds: float, on_text: Callable[[str], object]) -> Completion:
        """One streamed answer. `on_text` gets all of it so far, whenever an object in it closes."""
        server = f"The model's server at {self.endpoint.label}"
        try:
            async with asyncio.timeout(seconds):
                return await self._read({**body, "model": await self._model_name()}, on_text)
        except TimeoutError:
            raise TransientError(f"{server} gave no answer within {seconds:g} s. Raise timeout under [llm].") from None
        # Each cause is dropped, since the SDK's errors carry the request, and so the key.
        except openai.APIStatusError as error:
            raise self._refusal(server, error) from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause = self._quote(str(error.__cause__ or "") or str(error))
            advice = "Start it, or correct base_url under [llm]."
            raise TransientError(f"{server} cannot be reached, or hung up: {cause}. {advice}") from None
        except openai.APIError as error:
            raise TransientError(f"{server} failed: {self._quote(error.message)}. See its log.") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise TransientError(f"{server} sent something that is no chat completion. Check base_url.") from None

    async def load(self) -> Load | None:
        """What the server's metrics say, if it has any."""
        try:
            async with asyncio.timeout(2):
                return Load.parse(await self._client.get(self.endpoint.metrics_url, cast_to=str))
        except (openai.APIError, TimeoutError, ValueError, OverflowError):
            return None

    async def _model_name(self) -> str:
        if self._model is None:
            listing: Any = await self._client.get("/models", cast_to=object)
            names = [str(model["id"]) for model in listing["data"]]
            if len(names) != 1:
                raise LLMError(f"Set model under [llm]. The server has: {shorten(', '.join(names)) or 'none'}.")
            self._model = names[0]
        return self._model

    async def _read(self, body: Mapping[str, Any], on_text: Callable[[str], object]) -> Completion:
        size = sum(len(message["content"]) for message in body["messages"])
        began: float | None = time.monotonic()
        text, blank, ending = io.StringIO(), 0, None
        counts: Mapping[str, int] = {}
        async with aclosing(self._chunks(body)) as chunks:
            async for chunk in chunks:
                counts = chunk.get("usage") or counts
                choice = (chunk.get("choices") or [{}])[0]
                ending = choice.get("finish_reason") or ending
                if not (piece := (choice.get("delta") or choice.get("message") or {}).get("content")):
                    continue
                if began is not None:
                    self.pacer.answered(time.monotonic() - began, size)
                    began = None
                text.write(piece)
                if "}" in piece:
                    on_text(text.getvalue())
                # Under a grammar a model can write white space until its tokens run out.
                blank = blank + len(piece) if piece.isspace() else 0
                if blank > _MAX_BLANK or text.tell() > MAX_ANSWER:
                    ending = "length"
                    break
        if ending is None:
            raise TransientError(f"The model's server at {self.endpoint.label} broke its answer off. See its log.")
        prompt = counts.get("prompt_tokens") or size // CHARACTERS_A_TOKEN
        completion = counts.get("completion_tokens") or text.tell() // CHARACTERS_A_TOKEN
        return Completion(text.getvalue(), Usage(1, int(prompt), int(completion)), cut_off=ending == "length")

    async def _chunks(self, body: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        streamed = {**body, "stream": True, "stream_options": {"include_usage": True}}
        # Plain data in and out: the SDK's typed layer costs more than the rest of a turn.
        stream = await self._client.post(
            "/chat/completions", body=streamed, cast_to=object, stream=True, stream_cls=openai.AsyncStream[object]
        )
        async with stream:
            if "event-stream" in stream.response.headers.get("content-type", ""):
                async for chunk in stream:
                    yield chunk
            else:  # Some gateways answer in one piece.
                await stream.response.aread()
                yield stream.response.json()

    def _refusal(self, server: str, error: openai.APIStatusError) -> LLMError:
        status = error.status_code
        said = self._quote(str(error.body.get("message", error.body) if isinstance(error.body, dict) else error.body))
        if status == 413 or (status != 429 and _TOO_LONG.search(said)):
            advice = "Lower max_input or max_output under [llm], or give the server a longer context."
            return LLMError(f"The prompt is too long for the model: {said}. {advice}")
        if status in (408, 429) or status >= 500:
            if status in (429, 503):
                self.pacer.refused()
            failure = TransientError(f"{server} answered {status}: {said}. Try again later, or see its log.")
            asked = error.response.headers.get("retry-after", "")
            failure.seconds = float(asked) if asked.isdecimal() else 0
            return failure
        advice = {
            401: "Set the key in SKILLWEAVER_LLM__API_KEY.",
            403: "Check the key in SKILLWEAVER_LLM__API_KEY.",
            404: "Check model under [llm], and that base_url ends in /v1.",
        }.get(status, "It must support response_format with a JSON schema.")
        return LLMError(f"{server} answered {status}: {said}. {advice}")

    def _quote(self, text: str) -> str:
        return shorten(" ".join(self.endpoint.redact(text).split()), 300).rstrip(".")
