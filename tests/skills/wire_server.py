"""An MCP server that speaks the wire format itself, so that it can misbehave as the SDK never would."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

QUIRKS = set(sys.argv[1:])
NAMES = ["reply", "echo", "pids", "append", "wait", "die", "get-user", "get_user"]
TOOLS = [{"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}} for name in NAMES]
SCHEMAS = {
    "local": {"properties": {"a": {"type": "string"}, "b": {"$ref": "#/properties/a"}}},
    "recursive": {"properties": {"child": {"$ref": "#"}}},
    "loose": {"properties": {"a": {}, "b": {"enum": ["a"]}, "c": {"anyOf": [{"type": "string"}, {"type": "null"}]}}},
    "remote": {"properties": {"a": {"$ref": "https://schemas.invalid/a.json"}}},
    "malformed": "string",
    "leaky": {"properties": {"token": {"default": os.environ.get("TOKEN")}}},
}
if "schemas" in QUIRKS:
    TOOLS = [{"name": name, "inputSchema": schema} for name, schema in SCHEMAS.items()]
if Path("tools.json").exists():
    TOOLS = json.loads(Path("tools.json").read_text())

printing = threading.Lock()
pids = [os.getpid()]


def run(name, arguments):
    if name == "reply":
        return arguments
    if name == "pids":
        return {"content": [], "structuredContent": {"pids": pids}}
    if name == "die":
        print("out of memory", file=sys.stderr, flush=True)
        os._exit(1)
    if name == "append":
        lines = Path("lines").read_text()
        time.sleep(0.01)
        Path("lines").write_text(lines + arguments["line"] + "\n")
    if name == "wait":
        Path("waiting").touch()
        while not Path("go").exists():
            time.sleep(0.01)
    return {"content": [{"type": "text", "text": json.dumps(arguments)}]}


def answer(method, params):
    if method == "initialize":
        about = {"name": "wire", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        start = int(params.get("cursor", 0))
        following = 2 if "repeat" in QUIRKS else start + 2
        more = {"nextCursor": str(following)} if following < len(TOOLS) else {}
        return {"result": {"tools": TOOLS[start : start + 2], **more}}
    if method == "tools/call":
        return {"result": run(params["name"], params.get("arguments", {}))}
    return {"error": {"code": -32601, "message": "Method not found"}}


def serve(request):
    reply = {"jsonrpc": "2.0", "id": request["id"], **answer(request["method"], request.get("params") or {})}
    with printing:
        print(json.dumps(reply), flush=True)


if "banner" in QUIRKS:
    print("Welcome!\nVersion 1", flush=True)
if "exit" in QUIRKS:
    sys.exit(f"bad token {os.environ.get('TOKEN')}")
if "stubborn" in QUIRKS:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if "child" in QUIRKS:
    pids.append(subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(300)"]).pid)
Path(f"started-{os.environ.get('NAME', 'server')}").write_text(json.dumps(pids))
for line in sys.stdin:
    if "id" in (request := json.loads(line)) and "mute" not in QUIRKS:
        threading.Thread(target=serve, args=(request,), daemon=True).start()
if "stubborn" in QUIRKS:
    time.sleep(300)
