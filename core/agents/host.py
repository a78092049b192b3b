"""What the runs of one gateway share."""

from contextvars import ContextVar

from ..errors import ConfigError
from ..json import Json
from ..meter import Meter
from ..settings import Settings
from .definitions import Definition, configured_definitions
from .health import Health
from .open_runs import OpenRuns
from .provider import get_provider
from .store import AgentStore
from .tools import ToolResolver


class Host:
    def __init__(self, meter: Meter, store: AgentStore, settings: Settings) -> None:
        self.meter = meter
        self.store = store
        self.settings = settings
        self.tools: ToolResolver
        self.configured: list[Definition] = []
        self.open_runs = OpenRuns(store)
        self._health = Health()

    def configure(self, settings: Settings) -> None:
        tools = ToolResolver(settings.search_url, settings.agent_runtime.shared_tools)
        configured = configured_definitions(settings)
        users = {"`shared_tools`": settings.agent_runtime.shared_tools}
        for user, names in (users | {f"the agent {each.name!r}": each.tools for each in configured}).items():
            try:
                for name in names:
                    tools.find(name)
            except Exception as error:  # Loading an installed tool runs its package's code.
                raise ConfigError(f"{user}: {error}") from None
        self.settings, self.tools, self.configured = settings, tools, configured

    async def definitions(self) -> list[Definition]:
        return [*self.configured, *await self.store.definitions()]

    async def provider_health(self) -> Json:
        return await self._health.of(get_provider())


current_host: ContextVar[Host | None] = ContextVar("weirgate_host", default=None)
