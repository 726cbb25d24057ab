"""A project to generate flows in; and, for the heavy tests, a real server, a process pool and two workers."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
import pytest

from prefect_skillweaver.cli import app

SHOP = Path(__file__).parent / "shop"
SECRET = "s3cret-from-the-environment"


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = shutil.copytree(SHOP, tmp_path / "shop")
    monkeypatch.chdir(folder)
    # Prefect leaves a flow file's folder on the import path, and its module among the imported ones.
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield folder
    for name in {path.stem for path in tmp_path.rglob("*.py")}:
        if str(tmp_path) in str(getattr(sys.modules.get(name), "__file__", "")):
            del sys.modules[name]


@pytest.fixture
def generate(project, capsys, monkeypatch):
    """Run `skillweaver generate` in this process. It gives the JSON, or the message of a refusal."""

    def invoke(*words, refused=False):
        capsys.readouterr()
        before = {path: path.read_bytes() for path in project.glob("flows/*.py")}
        before |= {path: path.read_bytes() for path in project.glob("prefect.yaml")}
        status = app.invoke(["generate", *map(str, words), "--json"])
        answer = json.loads(capsys.readouterr().out)
        assert status == (2 if refused else 0), answer
        if refused:
            assert {
                path: path.read_bytes() for path in [*project.glob("flows/*.py"), *project.glob("prefect.yaml")]
            } == before
        return answer["error"]["message"] if refused else answer

    return invoke


def eventually(look, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.25)
    return found


@dataclass
class Site:
    """A project that is deployed, and the server's API as the UI calls it."""

    url: str
    folder: Path
    environment: dict
    api: httpx.Client
    pool: str
    eventually = staticmethod(eventually)

    def command(self, *words, folder=None, status=0):
        done = subprocess.run(
            [sys.executable, "-m", *words],
            cwd=folder or self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def skillweaver(self, *words, **options):
        return json.loads(self.command("prefect_skillweaver", *words, "--json", **options))

    def send(self, method, path, body=None):
        def answered():
            # The server answers 503 while its SQLite database is locked, and Prefect's own client asks again too.
            response = self.api.request(method, path, json=body)
            return response.status_code != 503 and response

        return eventually(answered).raise_for_status()

    def get(self, path):
        return self.send("GET", path).json()

    def post(self, path, **body):
        return self.send("POST", path, body).json()

    def deployment(self, name):
        return self.get(f"/deployments/name/{name}/{name}")

    def start(self, name, state=None, **parameters):
        path = f"/deployments/{self.deployment(name)['id']}/create_flow_run"
        return self.post(path, parameters=parameters, state=state)["id"]

    def wait(self, run, kind="COMPLETED"):
        """The run, once it has stopped. It must have stopped in a state of this type."""

        def stopped():
            found = self.get(f"/flow_runs/{run}")
            return found["state_type"] not in ("SCHEDULED", "PENDING", "RUNNING", "CANCELLING") and found

        found = eventually(stopped)
        assert found["state_type"] == kind, (found["state"]["message"], self.logs(run))
        return found

    def logs(self, run):
        return [log["message"] for log in self.post("/logs/filter", logs={"flow_run_id": {"any_": [run]}})]

    def steps(self, run, count):
        """The state of each task run, by name. The server hears of them late."""

        def ended():
            runs = self.post("/task_runs/filter", flow_runs={"id": {"any_": [run]}})
            states = {run["name"]: run["state_name"] for run in runs if run["end_time"]}
            return len(states) >= count and states

        return eventually(ended)

    def log(self, name):
        """What the skills have recorded under a name."""
        path = self.folder / f"{name}.log"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


@contextmanager
def running(*words, folder, environment):
    """A `prefect` command in the background. It ends with all its children."""
    folder.mkdir()
    with (folder / "output.txt").open("w") as output:
        command = [sys.executable, "-m", "prefect", *words]
        process = psutil.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def _start_server(stack, root, environment):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    url = f"http://127.0.0.1:{port}/api"
    settings = environment | {"PREFECT_API_URL": url, "PREFECT_SERVER_UI_API_URL": url, "PREFECT_SERVER_API_PORT": port}
    words = "server", "start", "--host", "127.0.0.1", "--port", port
    server = stack.enter_context(running(*words, folder=root / "server", environment=settings))

    def healthy():
        assert server.poll() is None, (root / "server/output.txt").read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success

    eventually(healthy)
    return url


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PREFECT_HOME": str(root / "prefect"),
        "PREFECT_WORKER_QUERY_SECONDS": "1",
        "SKILLWEAVER_HOME": str(root / "home"),
        "TEST_SECRET": SECRET,
        "TEST_TICKET_SECONDS": "0.4",
        "TZ": "UTC",
    }
    with ExitStack() as stack:
        url = os.environ.get("TEST_PREFECT_API_URL") or _start_server(stack, root, environment)
        environment["PREFECT_API_URL"] = url
        api = stack.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False))
        folder = shutil.copytree(SHOP, root / "my shop")
        site = Site(url.removesuffix("/api"), folder, environment, api, f"pool-{uuid.uuid4().hex[:6]}")
        for plan in SHOP.glob("*.yaml"):
            schedule = ["--cron", "0 6 29 2 *"] if plan.stem == "nightly" else []
            site.skillweaver("generate", plan.name, "--pool", site.pool, *schedule)
        site.skillweaver("generate", "--on-request", "--pool", site.pool, "--skills", "shop.py")
        site.command("prefect", "work-pool", "create", site.pool, "--type", "process")
        for name in ("one", "two"):
            words = "worker", "start", "--pool", site.pool, "--limit", "1", "--name", name
            stack.enter_context(running(*words, folder=root / name, environment=environment | {"TEST_WORKER": name}))
        site.command("prefect", "--no-prompt", "deploy", "--all")
        yield site


@pytest.fixture(scope="package")
def committed_run(site):
    """A run whose second read starts early, since an earlier run has shown its argument."""
    site.wait(site.start("late-orders", queue="rehearsal"))
    run = site.start("late-orders")
    site.wait(run)
    return run
