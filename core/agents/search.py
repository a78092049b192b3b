"""The built-in web search."""

from typing import Annotated, Any, cast

import msgspec
from msgspec import Meta

from ..json import Json
from .threads import in_thread

_MOST_RESULTS = 20


class _Hit(msgspec.Struct):
    url: str
    title: str | None = None
    content: str | None = None


class _SearxngReply(msgspec.Struct):
    results: list[_Hit]


async def _ask_searxng(url: str, query: str) -> list[Json]:
    import aiohttp

    address = url.rstrip("/").removesuffix("/search") + "/search"
    async with (
        aiohttp.ClientSession() as http,
        http.get(address, params={"q": query, "format": "json"}) as answer,
    ):
        if answer.status == 403:
            return [{"error": "The search server refused. SearXNG needs `json` in its `search.formats`."}]
        answer.raise_for_status()
        hits = msgspec.json.decode(await answer.read(), type=_SearxngReply).results
    return [{"title": hit.title or "", "url": hit.url, "snippet": hit.content or ""} for hit in hits]


def _ask_ddgs(query: str, max_results: int) -> list[Json]:
    import ddgs
    from ddgs.exceptions import DDGSException

    search: Any = cast(Any, ddgs).DDGS()
    try:
        hits: list[Json] = search.text(query, max_results=max_results)
    except DDGSException as error:
        if str(error).startswith("No results found"):  # It raises where others give an empty list.
            return []
        raise
    return [{"title": hit.get("title"), "url": hit.get("href"), "snippet": hit.get("body")} for hit in hits]


def make_internet_search(searxng_url: str | None) -> Any:
    async def internet_search(query: str, max_results: Annotated[int, Meta(ge=1)] = 5) -> list[Json]:
        """Search the web. Each result has a title, an address and a snippet."""
        max_results = min(max_results, _MOST_RESULTS)
        try:
            if searxng_url:
                return (await _ask_searxng(searxng_url, query))[:max_results]
            return await in_thread(lambda: _ask_ddgs(query, max_results))
        except Exception as error:
            # The text of the error may hold the search server's address.
            return [{"error": f"The search failed ({type(error).__name__})."}]

    return internet_search
