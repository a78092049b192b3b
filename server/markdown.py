"""Markdown to HTML that is safe to show: no raw HTML, only web links, and no image that loads by itself."""

import re
from functools import cache
from html import escape
from typing import Any

_WEB_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)


def _image(renderer: Any, tokens: Any, place: int, options: Any, env: Any) -> str:
    """An image's address can carry the conversation away, so the page fetches it only when asked to."""
    token = tokens[place]
    alt = renderer.renderInlineAsText(token.children, options, env)
    address = escape(token.attrs["src"])
    return f'<button type="button" class="held-image" data-src="{address}">{escape(alt or "Image")}</button>'


def _link(renderer: Any, tokens: Any, place: int, options: Any, env: Any) -> str:
    tokens[place].attrs |= {"target": "_blank", "rel": "noopener noreferrer"}
    return renderer.renderToken(tokens, place, options, env)


def _cell(renderer: Any, tokens: Any, place: int, options: Any, env: Any) -> str:
    """The page's policy allows no inline style."""
    if style := tokens[place].attrs.pop("style", None):
        tokens[place].attrs["class"] = "align-" + style.removeprefix("text-align:")
    return renderer.renderToken(tokens, place, options, env)


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    parser: Any = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.validateLink = _WEB_LINK.match
    for name, rule in (("image", _image), ("link_open", _link), ("th_open", _cell), ("td_open", _cell)):
        parser.add_render_rule(name, rule)
    return parser


def render(text: str) -> str:
    return _parser().render(text)
