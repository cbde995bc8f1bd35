from tests.node.cluster.etcd_rig import connect, etcd, etcd_trio  # noqa: F401
