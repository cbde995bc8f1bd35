"""Agent cards, each written so that clients of both versions can read it."""

from typing import Any

import sion
from sion.profiles.store import Profile
from sion.server.a2a.dialects import DIALECTS

_DESCRIPTION = "An AI agent whose spending is limited by a charter on a sion ledger."
_SCHEME = {"scheme": "bearer", "description": "A token from this agent's operator."}
_MODES = ["text/plain", "application/json", "*/*"]


def public_card(url: str) -> dict[str, Any]:
    """It is the same for every profile, and says nothing of any."""
    return _card(url, "sion agent", _DESCRIPTION)


def extended_card(url: str, profile: Profile, offer: str) -> dict[str, Any]:
    """`offer` is what the agent says of itself on the ledger."""
    identity = f"It is agent {profile.agent} on chain {profile.chain}."
    return _card(url, profile.name, f"{offer or _DESCRIPTION}\n\n{identity}")


def _card(url: str, name: str, description: str) -> dict[str, Any]:
    skill = {
        "id": "work",
        "name": "Work on a request",
        "description": "Takes a request in words, with any files and data, and answers it.",
        "tags": ["general"],
    }
    return {
        "name": name,
        "description": description,
        "version": sion.__version__,
        "capabilities": {"streaming": True, "pushNotifications": False, "extendedAgentCard": True},
        "defaultInputModes": _MODES,
        "defaultOutputModes": _MODES,
        "skills": [skill],
        "supportedInterfaces": [
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": each.version}
            for each in DIALECTS
        ],
        "securitySchemes": {
            "token": {"httpAuthSecurityScheme": _SCHEME, "type": "http", **_SCHEME}
        },
        "securityRequirements": [{"schemes": {"token": {"list": []}}}],
        # What 0.3 has in place of some of those.
        "url": url,
        "preferredTransport": "JSONRPC",
        "protocolVersion": "0.3.0",
        "supportsAuthenticatedExtendedCard": True,
        "security": [{"token": []}],
    }
