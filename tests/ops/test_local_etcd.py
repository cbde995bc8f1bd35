import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from sion.errors import SionError
from sion.ops.local_etcd import LocalEtcd
from tests.node.cluster.etcd_rig import QUICK_START, etcdctl, needs_etcd, until


@needs_etcd
def test_data_outlives_the_members_and_their_ports(tmp_path, monkeypatch):
    monkeypatch.setenv("ETCD_NAME", "would conflict with the flag")
    folder = tmp_path / ("a long name " * 10)
    with LocalEtcd(folder) as etcd:
        etcdctl(etcd, "put", "key", value=b"kept")
        pids = etcd.pids
        assert os.getpgrp() not in map(os.getpgid, pids)
        with pytest.raises(SionError, match="is running in"), LocalEtcd(folder):
            pass
        etcd.pause(0)
        etcd.kill(1)
        assert etcd.pids == [pids[0], None, pids[2]]
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)

    with pytest.raises(SionError, match="of 3 members, not 1"), LocalEtcd(folder, 1):
        pass
    with ExitStack() as stack:
        for url in etcd.urls:
            stack.enter_context(socket.create_server(("127.0.0.1", int(url.rpartition(":")[2]))))
        again = stack.enter_context(LocalEtcd(folder))
        assert etcdctl(again, "get", "key", "--print-value-only") == b"kept\n"


@needs_etcd
def test_members_outlive_the_thread_that_started_them(tmp_path):
    with ExitStack() as stack:
        with ThreadPoolExecutor(1) as pool:
            etcd = pool.submit(stack.enter_context, LocalEtcd(tmp_path, 1, QUICK_START)).result()
        etcdctl(etcd, "put", "key", value=b"alive")
        assert etcd.leader() == 0
        etcd.kill(0)
        with pytest.raises(SionError, match="has no leader"):
            etcd.leader()


@needs_etcd
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties a process to its parent")
async def test_even_a_paused_member_dies_with_a_killed_parent(tmp_path):
    script = (
        "import os; from sion.ops.local_etcd import LocalEtcd\n"
        f"with LocalEtcd({str(tmp_path)!r}, 1, {QUICK_START}) as etcd:\n"
        "    etcd.pause(0); print(etcd.pids[0], flush=True); os.kill(os.getpid(), 9)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)  # noqa: ASYNC221
    assert done.returncode == -signal.SIGKILL
    await until(lambda: has_ended(int(done.stdout)))


def has_ended(pid):
    try:
        return "zombie" in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return True


@needs_etcd
def test_a_failed_start_names_the_cause(tmp_path):
    with (
        pytest.raises(SionError, match=r"member-0\.log.*election-timeout"),
        LocalEtcd(tmp_path, 1, ["--election-timeout=1"]),
    ):
        pass
    with pytest.raises(SionError, match="cannot keep"), LocalEtcd(tmp_path / "member-0.log"):
        pass
    with pytest.raises(SionError, match="from 1 to 7 members"):
        LocalEtcd(tmp_path, 0)


def test_a_missing_etcd_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SionError, match="etcd-server or conda-forge"), LocalEtcd(tmp_path):
        pass
