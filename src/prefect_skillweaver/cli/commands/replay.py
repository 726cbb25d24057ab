"""`skillweaver replay`"""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.activity import activity
from prefect_skillweaver.cli.options import Options
from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.speculation import replay as player
from prefect_skillweaver.speculation.traces import read_episodes, read_tools, unlisted
from prefect_skillweaver.values import shorten

_PLAIN = Options()


def replay(
    episodes: Path,
    /,
    *,
    tools: Annotated[Path, Parameter(metavar="FILE")],
    learn: Annotated[Path | None, Parameter(metavar="EPISODES")] = None,
    config: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    options: Options = _PLAIN,
) -> None:
    """Show what speculation would save on recorded agent episodes. Calls no tool, and leaves history alone.

    Args:
        episodes: JSON lines, each with a task_id and events. An event's type is user (with text), model, or call
            (with tool, arguments, result, error and turn).
        tools: A JSON object of the tools by name, each with read_only and perhaps input_schema, requires and local.
        learn: Other episodes to learn from first. Without it, the episodes are cross-validated by task.
        config: A config whose [speculation] and [skills] tables apply. A tool's id is tools/NAME.
    """
    played, described = read_episodes(episodes), read_tools(tools)
    known = read_episodes(learn) if learn else None
    if missing := unlisted(played, described):
        output.warn(f"{tools} does not list {shorten(', '.join(missing), 200)}. Tools not listed count as writes.")
    if shared := {one.task_id for one in played} & {one.task_id for one in known or ()} - {None}:
        output.warn(f"Both files hold {output.count(len(shared), 'task')} with one id, so the figures may flatter.")
    with activity("Replaying"):
        figures = player.replay(played, known, described, Config.load(config)).to_dict()
    if options.json:
        output.emit(figures)
    else:
        _show(figures)


def _show(figures: dict[str, Any]) -> None:
    rows = [[name, *(f"{number:,}" for number in counts.values())] for name, counts in figures["tools"].items()]
    cells = ([output.text(cell) for cell in row] for row in rows)
    output.stdout.print(output.table(["read-only tool", "calls", "hits", "wasted"], cells))
    calls, episodes = output.count(figures["read_only_calls"], "read"), output.count(figures["episodes"], "episode")
    output.say("\n", ("Hits        ", "bold"), f"{figures['hit_rate']:.1%} of {calls} in {episodes}")
    output.say(
        ("Waste       ", "bold"),
        f"{figures['wasted_per_hit']:.2f} launches a hit, {figures['wasted_per_call']:.2f} a read",
    )
    output.say(
        ("Time saved  ", "bold"),
        f"{figures['time_saved']:.1%}, where an oracle would save {figures['oracle_time_saved']:.1%}",
    )
    output.say(("A model turn and a tool call count as equally long.", "dim"))
