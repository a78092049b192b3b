"""The built-in assistant with two tools of its own. What one of them returns is shown as an image.

Run it with `weirgate serve --app examples/tools_with_image.py`, on a model that can call tools.
"""

import base64
import struct
from typing import Annotated

from msgspec import Meta

import weirgate

Channel = Annotated[int, Meta(ge=0, le=255)]
SIDE = 64


@weirgate.register_tool
def hex_code(red: Channel, green: Channel, blue: Channel) -> str:
    """Give a colour's code for CSS."""
    return f"#{red:02x}{green:02x}{blue:02x}"


@weirgate.register_tool
def swatch(red: Channel, green: Channel, blue: Channel) -> dict:
    """Show the user a square of one colour."""
    pixels = bytes([blue, green, red]) * SIDE**2
    header = struct.pack("<2sI4xIIHHHH", b"BM", 26 + len(pixels), 26, 12, SIDE, SIDE, 1, 24)
    url = "data:image/bmp;base64," + base64.b64encode(header + pixels).decode()
    return {"type": "image", "url": url, "alt": hex_code(red, green, blue)}


weirgate.set_provider(
    weirgate.DefaultProvider(
        name="Painter", instructions="Help to choose colours.", tools=["hex_code", "swatch"], reflection=False
    )
)
