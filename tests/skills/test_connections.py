import json

import pytest

from sion.agent.egress import LogEntry
from sion.client import KeyPolicy
from sion.crypto.keys import SigningKeys
from sion.errors import SionError
from sion.skills import connections
from sion.skills.connections import ConnectionLog, SignedLog, kept
from sion.trust.releases import Permissions

DECLARED = Permissions(hosts=("*.example.org",))
KEYS = SigningKeys(bytes(32), KeyPolicy.LATTICE)


def signed(host, root="a", port=443):
    ids = dict.fromkeys(("chain", "agent", "account", "session"), "c" * 64)
    run = {"at_seconds": 0, "release": None, "script": "go.sh", "args": (), "status": 0}
    entries = (LogEntry(host, port, admitted=False),)
    return ConnectionLog(**ids, **run, root=root * 64, entries=entries).sign(KEYS)


@pytest.mark.parametrize(
    ("host", "port", "strays"),
    [("a.example.org", 443, 0), ("*.example.org", 80, 0), ("", 0, 0), ("a.example.org", 22, 1)],
)
def test_a_refusal_alone_is_no_evidence(host, port, strays):
    assert len(signed(host, port=port).log.undeclared(DECLARED)) == strays


def test_later_logs_do_not_push_out_the_evidence_against_another(monkeypatch):
    for name in ("HARMLESS_LOGS_MAX", "EVIDENCE_LOGS_OF_A_ROOT_MAX"):
        monkeypatch.setattr(connections, name, 2)
    evidence = signed("drop.invalid", "a").keep(DECLARED)
    logs = signed("a.example.org", "a"), signed("drop.invalid", "b")
    paths = [log.keep(DECLARED) for _ in range(3) for log in logs]
    assert kept(b"\xaa" * 32) == [paths[4], paths[2], evidence]
    assert kept(b"\xbb" * 32) == [paths[5], paths[3]]
    assert SignedLog.read(paths[5]) == logs[1]


@pytest.mark.parametrize(
    ("change", "words"),
    [({"version": 2}, "upgrade sion"), ({"keys": "AA=="}, "no log"), ({"log": []}, "no log")],
)
def test_what_is_no_log_is_refused(change, words):
    with pytest.raises(SionError, match=words):
        SignedLog.decode(json.dumps(json.loads(signed("a.org").encode()) | change))
