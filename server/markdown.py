"""Markdown to HTML that is safe to show: no raw HTML, only web links, and no image that loads by itself."""

import re
import time
from functools import cache
from html import escape
from typing import Any

_WEB_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_MOST_CPU_SECONDS = 2
_MOST_TOKENS = 100_000
_MOST_LINK_CHARACTERS = 2_000_000
_TURN_SECONDS = 0.0002


class _TooCostlyError(Exception):
    pass


class _Budget:
    """For one request. Tables fill in missing cells and links repeat a definition, so length is no bound."""

    def __init__(self) -> None:
        self._cpu_end_at = time.thread_time() + _MOST_CPU_SECONDS
        self._turn_end_at = 0.0
        self._link_characters = 0

    def take_turns(self) -> None:
        """Left alone, a busy thread makes the event loop wait 5 ms for the GIL after each system call."""
        if time.perf_counter() > self._turn_end_at:
            if time.thread_time() > self._cpu_end_at:
                raise _TooCostlyError
            time.sleep(0)
            self._turn_end_at = time.perf_counter() + _TURN_SECONDS

    def count_link(self, token: Any) -> None:
        self._link_characters += sum(map(len, token.attrs.values()))
        if self._link_characters > _MOST_LINK_CHARACTERS:
            raise _TooCostlyError


def _keep_to_budget(state: Any, *_: Any) -> bool:
    """A rule that matches nothing, and that the parser tries at each line and each piece of a line."""
    if len(state.tokens) > _MOST_TOKENS:
        raise _TooCostlyError
    state.env["budget"].take_turns()
    return False


def _check_line(state: Any, *_: Any) -> bool:
    """Past its nesting limit, which a list nears two levels at a time, the parser would drop text."""
    if state.level + 2 >= state.md.options.maxNesting:
        raise _TooCostlyError
    return _keep_to_budget(state)


def _image(renderer: Any, tokens: Any, place: int, options: Any, env: Any) -> str:
    """An image's address can carry the conversation away, so the page fetches it only when asked to."""
    token = tokens[place]
    env["budget"].count_link(token)
    alt = renderer.renderInlineAsText(token.children, options, env)
    address = escape(token.attrs["src"])
    return f'<button type="button" class="held-image" data-src="{address}">{escape(alt or "Image")}</button>'


def _link(renderer: Any, tokens: Any, place: int, options: Any, env: Any) -> str:
    env["budget"].count_link(tokens[place])
    tokens[place].attrs |= {"target": "_blank", "rel": "noopener noreferrer"}
    return renderer.renderToken(tokens, place, options, env)


def _cell(renderer: Any, tokens: Any, place: int, options: Any, env: Any) -> str:
    """The page's policy allows no inline style."""
    env["budget"].take_turns()
    if style := tokens[place].attrs.pop("style", None):
        tokens[place].attrs["class"] = "align-" + style.removeprefix("text-align:")
    return renderer.renderToken(tokens, place, options, env)


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    parser: Any = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.validateLink = _WEB_LINK.match
    inside = {"alt": ["paragraph", "reference", "blockquote", "list"]}
    parser.block.ruler.before("table", "budget", _check_line, inside)
    parser.inline.ruler.before("text", "budget", _keep_to_budget)
    for name, rule in (("image", _image), ("link_open", _link), ("th_open", _cell), ("td_open", _cell)):
        parser.add_render_rule(name, rule)
    return parser


def _render_block(text: str, budget: _Budget) -> str | None:
    try:
        return _parser().render(text, {"budget": budget})
    except _TooCostlyError:
        return None


def render(blocks: list[str]) -> list[str | None]:
    """None for a block that costs too much. It blocks, so call it in a thread."""
    budget = _Budget()
    return [_render_block(block, budget) for block in blocks]
