PATHS: tuple[str, ...]

def supported() -> list[str]:
    """The paths that this CPU can run."""

def choose(name: str | None = None) -> str:
    """`name`, else SION_SIMD, else the fastest path. Raises SionError if it cannot run here."""

def number(name: str | None = None) -> int:
    """`choose(name)` as the C kernels' `sion_path`."""
