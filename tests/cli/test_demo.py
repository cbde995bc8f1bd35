import re

from tests.commands import invoke


def test_the_demo_shows_each_step_and_leaves_nothing(sion_home, monkeypatch):
    monkeypatch.setenv("SION_CHAIN", "ab" * 32)
    steps = [
        r"Done: agent \w{8} registered, signing as helper",
        r"← paid: Pulse \d+: Done: agent paid 2 USD to bob",
        r"✗ refused by the ledger.*payee not allowed",
        r"✗ refused by the ledger.*payment 60 above per-payment limit 10",
        r"spawned as buyer",
        r"Done: agent paid 1 USD to bob",
        r"Done: agent \w{8} suspended",
        r"Failed \(charter suspended",
        r"Receipt verified",
        r"certified by 300000 of 400000 stake",
        r"[\d,]+ payments a second: 2,000 in",
    ]
    assert re.search(r"[\s\S]*?".join(steps), invoke("demo --payments 2000").out)
    assert not sion_home.exists()
