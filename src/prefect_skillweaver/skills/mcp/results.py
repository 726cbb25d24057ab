"""The value of a tool's result."""

import json
from contextlib import suppress
from typing import Any

from mcp.types import CallToolResult, TextContent


def value_of(result: CallToolResult) -> Any:
    """Its structured content, else its text parsed as a JSON object or array, else its text.

    A result that holds more than text, such as an image, is the list of its blocks.
    """
    if result.structured_content is not None:
        return result.structured_content
    if not all(isinstance(block, TextContent) for block in result.content):
        return [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
    text = text_of(result)
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def text_of(result: CallToolResult) -> str:
    return "\n".join(block.text for block in result.content if isinstance(block, TextContent))
