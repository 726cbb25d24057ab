"""Prefect's async client for a run."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

import certifi
from prefect.client.orchestration import PrefectClient
from prefect.context import AsyncClientContext
from prefect.settings import get_current_settings


@asynccontextmanager
async def api_client() -> AsyncIterator[PrefectClient]:
    """A client that Prefect's own code uses too, inside the block."""
    api = get_current_settings().api
    settings = None if api.tls_insecure_skip_verify else {"verify": _trust(api.ssl_cert_file or certifi.where())}
    async with AsyncClientContext(httpx_settings=settings) as context:
        # `get_client()` shares this client only with callers that ask for the same settings, and they ask for none.
        context._httpx_settings = None
        yield context.client


@cache
def _trust(certificates: str) -> ssl.SSLContext:
    """Reading the certificates anew for each client would take longer than the rest of a short run."""
    return ssl.create_default_context(cafile=certificates)
