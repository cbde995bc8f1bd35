"""A real Synapse on loopback, started once for a test process. It contacts no other host."""

import base64
import json
import os
from functools import cache

from tests.channels.programs import Program

SERVER_NAME = "example.test"

_UNLIMITED = {"per_second": 10_000, "burst_count": 10_000}


def _settings(folder, port):
    seed = base64.b64encode(os.urandom(32)).decode().rstrip("=")
    resources = [{"names": ["client", "media"], "compress": False}]
    return {
        "server_name": SERVER_NAME,
        "listeners": [
            {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": resources}
        ],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": str(folder / "media"),
        "log_config": str(folder / "log.json"),
        "signing_key": f"ed25519 a_test {seed}",
        "macaroon_secret_key": seed,
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "federation_sender_instances": [],
        "presence": {"enabled": False},
        "stats": {"enabled": False},
        "update_user_directory_from_worker": "nowhere",
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        "rc_message": _UNLIMITED,
        "rc_registration": _UNLIMITED,
        "rc_login": dict.fromkeys(("address", "account"), _UNLIMITED),
        "rc_room_creation": _UNLIMITED,
        "rc_joins": {"local": _UNLIMITED},
        "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _UNLIMITED),
    }


@cache
def synapse_url():
    """It blocks until the server listens."""
    program = Program("synapse_homeserver")
    folder, port = program.folder, program.port
    (folder / "log.json").write_text(json.dumps({"version": 1, "root": {"level": "ERROR"}}))
    (folder / "homeserver.json").write_text(json.dumps(_settings(folder, port)))
    program.start("--config-path", "homeserver.json", PATH=os.environ["PATH"])
    return f"http://127.0.0.1:{port}"
