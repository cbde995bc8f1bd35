def pack(data: bytes) -> bytes:
    """At most 1.6% and 8 bytes longer."""

def unpack(packed: bytes | memoryview, size_max: int) -> bytes:
    """Raises ValueError unless it is whole, and of at most that many bytes."""
