import pytest

from prefect_skillweaver import Library
from prefect_skillweaver.skills.mcp.settings import launch_of, read_entries, workspace_of


def test_an_editors_file_is_read_unchanged(write, tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", "abcdefgh")
    write(".env", "REGION=eu\n")
    path = write(
        ".vscode/mcp.json",
        """\ufeff{
          // a comment
          "inputs": [{"id": "api-key"}],
          "servers": {"s": {
            "type": "stdio", "command": "run", "args": ["${workspaceFolder}/a", "${UNSET_PORT:-80}", 5, "$5",],
            "env": {"A": "${env:API_KEY}", "B": "Bearer ${input:api-key}", "C": true}, "envFile": ".env",
          }},
        }""",
    )
    launch = launch_of("s", read_entries(path)["s"], workspace_of(path))
    assert launch.args == (f"{tmp_path}/a", "80", "5", "$5")
    assert launch.env == {"A": "abcdefgh", "B": "Bearer abcdefgh", "C": "true", "REGION": "eu"}
    assert launch.cwd == tmp_path
    assert launch.redact("key abcdefgh in eu") == "key ${API_KEY} in eu"
    assert "abcdefgh" not in repr(launch)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"servers": {"s": {"command": "x", "env": {"T": "${UNSET_TOKEN}"}}}}', "needs UNSET_TOKEN"),
        ('{"servers": {"s": {"args": []}}}', 'a "command" or a "url"'),
        ('{"servers": {"s": {"command": "x", "disabled": true}}}', "switched off"),
        ('{"servers": {"s": {"url": "localhost:80/mcp"}}}', "malformed URL"),
        ('{"servers": {"s": {"url": "http://127.0.0.1/", "headers": {"Key": "a\\nb"}}}}', "line break"),
        ('{"servers": {"s": 3}}', "malformed"),
        ('{"servers": {"s": {}, "s": {}}}', "Duplicate"),
        ('{"servers":\n oops', "line 2"),
        ("[]", "names no MCP server"),
        ("", "not valid JSON"),
    ],
)
def test_a_bad_file_is_a_problem_that_names_the_cause(write, content, cause):
    [problem] = Library(write("mcp.json", content)).problems
    assert cause in problem.message


def test_the_fingerprint_follows_the_credentials_and_not_the_folder(write, monkeypatch):
    content = '{"servers": {"s": {"command": "x", "args": ["${workspaceFolder}"], "env": {"T": "${TOKEN}"}}}}'
    here, there = write("a/mcp.json", content), write("b/mcp.json", content)
    monkeypatch.setenv("TOKEN", "ana")
    anas = Library(here).fingerprint()
    assert Library(there).fingerprint() == anas
    monkeypatch.setenv("TOKEN", "bo")
    assert Library(here).fingerprint() != anas
