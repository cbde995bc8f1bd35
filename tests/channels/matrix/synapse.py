"""A real Synapse on loopback, started once for a test process. It contacts no other host."""

import atexit
import base64
import json
import os
import shutil
import socket
import subprocess
import time
from functools import cache
from urllib.request import ProxyHandler, build_opener

import pytest

SERVER_NAME = "example.test"
START_SECONDS_MAX = 120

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
def synapse_url(base_folder):
    """It blocks until the server answers."""
    if not (program := shutil.which("synapse_homeserver")):
        pytest.skip(
            "synapse_homeserver is not on PATH; `pipx install matrix-synapse` puts it there"
        )
    (folder := base_folder / "synapse").mkdir(exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "log.json").write_text(json.dumps({"version": 1, "root": {"level": "ERROR"}}))
    (folder / "homeserver.json").write_text(json.dumps(_settings(folder, port)))
    with (folder / "output").open("w") as output:
        process = subprocess.Popen(
            [program, "--config-path", "homeserver.json"],
            cwd=folder,
            env={"PATH": os.environ["PATH"]},
            stdout=output,
            stderr=output,
        )
    atexit.register(process.wait)
    atexit.register(process.kill)
    url, end = f"http://127.0.0.1:{port}", time.monotonic() + START_SECONDS_MAX
    while process.poll() is None and time.monotonic() < end:
        try:
            build_opener(ProxyHandler({})).open(f"{url}/health", timeout=START_SECONDS_MAX).close()
        except OSError:
            time.sleep(0.05)
        else:
            return url
    pytest.fail(f"Synapse did not start: {(folder / 'output').read_text()[-2000:]}")
