"""What a JSON Web Token says. Only the server checks its signature."""

import base64
import json
from typing import Any


def claims_of(token: str) -> Any:
    """None if the text is not such a token."""
    try:
        return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    except (ValueError, IndexError, RecursionError):
        return None
