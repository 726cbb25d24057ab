"""A scripted OpenAI-compatible server on 127.0.0.1, for tests and benchmarks that need no model."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from prefect_skillweaver.config.llm import LLMConfig

MODEL = "scripted"
_PIECE = 16


@dataclass(frozen=True)
class Request:
    """What the server was sent."""

    body: Mapping[str, Any]
    headers: Mapping[str, str]

    @property
    def messages(self) -> list[dict[str, str]]:
        return list(self.body["messages"])

    @property
    def text(self) -> str:
        return "\n".join(message["content"] for message in self.messages)

    @property
    def schema(self) -> Any:
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")

    @property
    def purpose(self) -> str:
        return str(self.body.get("response_format", {}).get("json_schema", {}).get("name", "text"))

    @property
    def prompt_tokens(self) -> int:
        return len(self.text) // 4


@dataclass(frozen=True)
class Reply:
    """An answer, and how it goes out."""

    content: Any = ""
    """Text is sent as it is, and anything else as JSON. An iterator of texts is sent a piece at a time."""
    seconds: float = 0
    """Before the first token."""
    writing: float = 0
    """From the first token to the last."""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    finish_reason: str | None = "stop"
    """With none, the server hangs up in mid-answer."""
    streamed: bool = True


Script = Callable[[Request], Any] | Mapping[str, Any]
"""Gives the answer to a request; or, by purpose, the answer or a function that gives it."""


class ScriptedServer:
    """Answers as its script says, `slots` requests at a time, and counts a token for four characters."""

    def __init__(self, script: Script, *, slots: int = 1024, metrics: bool = False) -> None:
        self.script, self.metrics = script, metrics
        self.requests: list[Request] = []
        self.running = self.waiting = self.longest_queue = 0
        self._slots, self._tickets, self._served = slots, 0, 0
        self._changed = threading.Condition()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def config(self, **keys: Any) -> LLMConfig:
        """The `[llm]` table for this server."""
        return LLMConfig(**{"base_url": self.url, "model": MODEL, **keys})

    def __enter__(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._http.shutdown()
        self._http.server_close()

    def reply_to(self, request: Request) -> Reply:
        answer = self.script[request.purpose] if isinstance(self.script, Mapping) else self.script
        answer = answer(request) if callable(answer) else answer
        return answer if isinstance(answer, Reply) else Reply(answer)

    @contextmanager
    def slot(self) -> Iterator[None]:
        """First come, first served, as in vLLM and llama.cpp."""
        with self._changed:
            ticket, self._tickets = self._tickets, self._tickets + 1
            self.waiting += 1
            self.longest_queue = max(self.longest_queue, self.running + self.waiting - self._slots)
            self._changed.wait_for(lambda: ticket < self._served + self._slots)
            self.running, self.waiting = self.running + 1, self.waiting - 1
        try:
            yield
        finally:
            with self._changed:
                self.running, self._served = self.running - 1, self._served + 1
                self._changed.notify_all()


class _Http(ThreadingHTTPServer):
    request_queue_size = 256
    owner: ScriptedServer


class _Handler(BaseHTTPRequestHandler):
    server: _Http
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        owner = self.server.owner
        if self.path == "/v1/models":
            self._whole(200, json.dumps({"data": [{"id": MODEL}]}))
        elif self.path == "/metrics" and owner.metrics:
            gauges = {"running": owner.running, "waiting": owner.waiting}
            lines = [f'vllm:num_requests_{name}{{model_name="{MODEL}"}} {count}.0\n' for name, count in gauges.items()]
            self._whole(200, "".join(lines), "text/plain")
        else:
            self._whole(404, "{}")

    def do_POST(self) -> None:
        owner = self.server.owner
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Request(body, {name.lower(): value for name, value in self.headers.items()})
        if self.path != "/v1/chat/completions":
            return self._whole(404, json.dumps({"error": {"message": "Not Found"}}))
        owner.requests.append(request)
        with owner.slot(), suppress(ConnectionError):
            reply = owner.reply_to(request)
            time.sleep(reply.seconds)
            if reply.status != 200:
                self._whole(reply.status, json.dumps({"error": {"message": reply.content}}), headers=reply.headers)
            elif reply.streamed:
                self._stream(request, reply)
            else:
                choice = {"message": {"content": "".join(_pieces(reply))}, "finish_reason": reply.finish_reason}
                self._whole(200, json.dumps({"choices": [choice]}))
        return None

    def _stream(self, request: Request, reply: Reply) -> None:
        self._begin(200, {"content-type": "text/event-stream"})
        written = 0
        for piece in _pieces(reply):
            written += len(piece)
            self._event({"choices": [{"delta": {"content": piece}}]})
        if reply.finish_reason:
            self._event({"choices": [{"delta": {}, "finish_reason": reply.finish_reason}]})
            counts = {"prompt_tokens": request.prompt_tokens, "completion_tokens": written // 4}
            self._event({"choices": [], "usage": counts})
            self.wfile.write(b"data: [DONE]\n\n")

    def _event(self, data: Any) -> None:
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

    def _whole(
        self, status: int, text: str, kind: str = "application/json", headers: Mapping[str, str] | None = None
    ) -> None:
        self._begin(status, {"content-type": kind, **(headers or {})})
        self.wfile.write(text.encode())

    def _begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


def _pieces(reply: Reply) -> Iterator[str]:
    if isinstance(reply.content, Iterator):
        yield from reply.content
        return
    text = reply.content if isinstance(reply.content, str) else json.dumps(reply.content)
    began = time.monotonic()
    for start in range(0, len(text), _PIECE):
        time.sleep(max(0, began + reply.writing * min(1, (start + _PIECE) / len(text)) - time.monotonic()))
        yield text[start : start + _PIECE]
