import pytest
from hypothesis import HealthCheck, settings

from support.gateway import Gateway, merged, settings_for
from support.needs import IN_CI
from support.postgres import Postgres, find_programs
from support.upstream import ScriptedUpstream

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def upstream():
    server = ScriptedUpstream()
    yield server
    server.close()


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """A new database on each store."""
    return (
        str(tmp_path / "ledger.db")
        if request.param == "sqlite"
        else request.getfixturevalue("postgres").new_database()
    )


@pytest.fixture(scope="module", params=["hypercorn", "uvicorn"])
def engine(request):
    return request.param


def _launcher(tmp_path_factory, upstream, usual):
    gateways = []

    def launch(*flags, env=None, **changes):
        settings = settings_for(upstream.url, **merged(usual(), changes))
        gateways.append(Gateway(tmp_path_factory.mktemp("gateway"), settings, *flags, env=env))
        return gateways[-1]

    yield launch
    for gateway in gateways:
        gateway.close()


@pytest.fixture
def serve(tmp_path_factory, upstream):
    """Starts servers for one test. Keywords are settings, on top of a model `m` on the scripted upstream."""
    yield from _launcher(tmp_path_factory, upstream, dict)


@pytest.fixture(scope="module")
def serve_module(request, tmp_path_factory, upstream, engine):
    """The same for a module, on each engine. uvicorn runs on PostgreSQL, so both stores get every test."""

    def usual():
        on_postgres = engine == "uvicorn" and (IN_CI or find_programs())
        store = {"database": request.getfixturevalue("postgres").new_database()} if on_postgres else {}
        return {"server": {"engine": engine}, **store}

    yield from _launcher(tmp_path_factory, upstream, usual)


@pytest.fixture(scope="module")
def gateway(request, serve_module):
    """A module's shared server, with its `SETTINGS` and `FLAGS`. Its ledger must add up at the end."""
    module = request.module
    server = serve_module(*getattr(module, "FLAGS", ()), **getattr(module, "SETTINGS", {}))
    yield server
    assert server.faults() == []


@pytest.fixture
def client(gateway):
    """A new organisation with one dollar."""
    with gateway.new_org() as made:
        yield made
