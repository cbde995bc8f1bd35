import asyncio

from sion.node.cluster.peers import REPORT_PATH
from tests.node.cluster.etcd_rig import PATIENCE_SECONDS, until
from tests.node.cluster.rig import pay, running_cluster


async def test_a_connection_whose_handshake_outlasts_an_epoch_is_not_kept(tmp_path):
    """Its caller would hear of the old epoch for good, and never count that validator."""
    async with running_cluster(tmp_path) as cluster, cluster.client() as client:
        reader, writer = await asyncio.open_connection("127.0.0.1", cluster[0].peer_port)
        await pay(cluster)  # by now the validator has accepted it
        await client.enact(cluster.decision())
        await until(lambda: cluster[0].is_ready)
        await writer.start_tls(cluster[1].identity.tls([cluster[0].validator], server=False))
        writer.write(f"GET {REPORT_PATH} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
        async with asyncio.timeout(PATIENCE_SECONDS):
            head = await reader.readuntil(b"\r\n\r\n")
        writer.close()
        assert b"Connection: close" in head
