"""`skillweaver serve`"""

import os
from contextlib import ExitStack, closing
from typing import Annotated

from cyclopts import Parameter

from prefect_skillweaver.api import Router
from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.options import NO_OPTIONS, LibraryOptions
from prefect_skillweaver.cli.routing import open_router
from prefect_skillweaver.serving import http as web
from prefect_skillweaver.serving.runs import Runs
from prefect_skillweaver.serving.tools import build_server

DEFAULT_PORT = 8765


def serve(
    *,
    http: bool = False,
    host: str | None = None,
    port: int | None = None,
    principal: Annotated[str | None, Parameter(metavar="NAME")] = None,
    options: LibraryOptions = NO_OPTIONS,
) -> int:
    """Serve the router over MCP, on standard input and output or over HTTP. A client's writes wait for your approval.

    Args:
        http: Serve over HTTP, at /mcp.
        host: The address for HTTP; 127.0.0.1 by default. Any but loopback needs a token in SKILLWEAVER_TOKEN.
        port: The port for HTTP; 8765 by default, and 0 for a free one.
        principal: Whose data the clients' runs read; by default the OS user.
    """
    over_http, host, token = http or host or port is not None, host or "127.0.0.1", os.environ.get(web.TOKEN_VARIABLE)
    with ExitStack() as stack:
        port = DEFAULT_PORT if port is None else port
        listener = stack.enter_context(web.listen(host, port, token)) if over_http else None
        library = stack.enter_context(options.library())
        # Loaded once here, so that a bad config stops the command. A progress bar has no place after this.
        router = Router(open_router(library).library)
        server = build_server(router, stack.enter_context(closing(Runs(library, principal))))
        if listener is None:
            output.release_stdout()
            server.run()
        else:
            address = f"[{host}]" if ":" in host else host
            output.say(f"Serving at http://{address}:{listener.getsockname()[1]}/mcp", to=output.stderr)
            web.serve(server, listener, host, token)
    return 0
