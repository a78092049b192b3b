"""`weirgate bench`."""

from collections.abc import Iterable
from pathlib import Path

import click

from ...core.config import is_postgres
from ...core.loops import run_loop
from ..listener import raise_file_limit
from .common import config_option, json_option, print_json

_SUITES = ("loads", "sizes", "orgs", "streams", "history", "soak")
_LOADS_FOR_ANY_MODEL = "first-byte,calls"


def _names(flag: str, text: str, known: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys(name.strip().lower() for name in text.split(",") if name.strip()))
    for unknown in [name for name in names if name not in known]:
        raise click.BadParameter(f"{unknown!r} is not among: {', '.join(known)}", param_hint=flag)
    return names


@click.command()
@click.option("--suite", type=click.Choice(_SUITES, False), default="loads", show_default=True)
@click.option(
    "--against", default="", metavar="A,B", help="tensorzero, litellm, portkey, nginx, or aiui for `run`."
)
@click.option("--engine", default="hypercorn", metavar="A,B", show_default=True, help="hypercorn, uvicorn.")
@click.option(
    "--interface",
    default="chat",
    metavar="A,B",
    show_default=True,
    help="chat, plain, idempotent, openai, anthropic, mcp, run.",
)
@click.option("--loads", metavar="A,B", help="first-byte, calls, burst, paced, memory.  [default: all]")
@click.option(
    "--runs", type=click.IntRange(1), default=1, show_default=True, help="Figures are their medians."
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    default=2.0,
    show_default=True,
    help="For each load.",
)
@click.option("--database", metavar="URL", help="A scratch PostgreSQL database, in place of SQLite.")
@click.option("--url", help="Measure a server that is already running. Its calls are charged to the key.")
@click.option(
    "--key", envvar="WEIRGATE_KEY", show_envvar=True, help="A key of that server, with no other traffic."
)
@click.option("--pid", type=int, help="That server's process, for its CPU and memory.")
@click.option(
    "--upstream-port", type=click.IntRange(1, 65535), help="That server's upstream is ours, on this port."
)
@click.option("--chart", type=click.Path(dir_okay=False, path_type=Path), help="Write the ratios as an SVG.")
@json_option
@config_option
def bench(
    suite: str,
    against: str,
    engine: str,
    interface: str,
    loads: str | None,
    runs: int,
    seconds: float,
    database: str | None,
    url: str | None,
    key: str | None,
    pid: int | None,
    upstream_port: int | None,
    chart: Path | None,
    as_json: bool,
    config: str | None,
) -> None:
    """Measure Weirgate, and other gateways beside it, on a scripted upstream."""
    from ...bench import report
    from ...bench.compare import Plan
    from ...bench.dialects import INTERFACES
    from ...bench.errors import BenchError
    from ...bench.lab import Variant
    from ...bench.loads import LOADS
    from ...bench.peers import PEERS
    from ...bench.suites import run_suite
    from ...bench.target import Target

    engines, interfaces = (
        _names("--engine", engine, ("hypercorn", "uvicorn")),
        _names("--interface", interface, INTERFACES),
    )
    peers = _names("--against", against, PEERS)
    if not engines or not interfaces:
        raise click.UsageError("--engine and --interface each need a name.")
    if any((peer == "aiui") != (interfaces[0] == "run") for peer in peers):
        raise click.UsageError("aiui serves only `--interface run`, and the other peers do not.")
    if suite != "loads" and (peers or url):
        raise click.UsageError("--against and --url go with the suite `loads`.")
    if database and not is_postgres(database):
        raise click.BadParameter("it must be a postgresql:// address", param_hint="--database")
    variants = {
        f"weirgate {each}" + ("" if interfaces == ["chat"] else f" {way}"): Variant(each, way, database)
        for each in engines
        for way in interfaces
    }
    usual_loads = _LOADS_FOR_ANY_MODEL if url and not upstream_port else ",".join(LOADS)
    plan = Plan(
        variants, peers, _names("--loads", loads or usual_loads, usual_loads.split(",")), runs, seconds
    )
    if url:
        if not key:
            raise click.UsageError("--url needs --key.")
        headers, dialect = [{"authorization": f"Bearer {key.strip()}"}], INTERFACES[interfaces[0]].dialect
        address = url if "://" in url else f"http://{url}"
        plan.running = Target(
            url, address, dialect, headers, None, pid, scripted=bool(upstream_port), keeps_accounts=True
        )
        plan.variants = {}
    raise_file_limit()
    try:
        results = run_loop(run_suite(suite, plan, upstream_port, lambda step: click.echo(step, err=True)))
    except BenchError as error:
        raise click.ClickException(str(error)) from None
    if chart and "ratios" in results:
        chart.write_text(report.chart(results["ratios"], results["ratios_to"]))
    if as_json:
        return print_json(results)
    report.print_table("Every reply was checked.", results["figures"], names_across=suite == "loads")
    if "ratios" in results:
        report.print_table(
            f"As ratios to {results['ratios_to']} in the same run:", results["ratios"], names_across=True
        )
