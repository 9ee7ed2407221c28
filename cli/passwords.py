"""Keeping a database's password out of messages, which may repeat any argument."""

import os
import re
from urllib.parse import unquote

_PLACES = (
    re.compile(r"(postgres(?:ql)?://.*[?&])password=([^&]*)&?"),
    re.compile(r"(postgres(?:ql)?://[^:@/]*):(?!\d+/[^@]*\?)(.*)(?=@)"),  # not a port, with an @ in the parameters
)


def hide_password(argument: str) -> str:
    """The argument without it. It goes to libpq through the environment."""
    for place in _PLACES:
        if found := place.search(argument):
            os.environ["PGPASSWORD"] = unquote(found[2])
            argument = argument[: found.end(1)] + argument[found.end() :]
    return argument
