"""liboqs as a second opinion on signatures, where its C library is installed."""

import ctypes
import ctypes.util
import importlib
import logging
import os
import sys
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from sion.errors import SionError

HOW_TO_INSTALL = (
    "build liboqs 0.15 or later (https://github.com/open-quantum-safe/liboqs) with "
    "`cmake -B build -DBUILD_SHARED_LIBS=ON -DCMAKE_INSTALL_PREFIX=$HOME/_oqs && "
    "cmake --build build --target install`, or set OQS_INSTALL_PATH to where it is installed"
)
CONTEXT_BYTES_MAX = 255

_importing = threading.Lock()


class LiboqsUnavailable(SionError):
    """liboqs is absent, or cannot verify what we need."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}; {HOW_TO_INSTALL}")


def is_installed() -> bool:
    """Whether the C library loads from one of the places where `import oqs` will look."""
    prefix = Path(os.environ.get("OQS_INSTALL_PATH", os.path.expanduser("~/_oqs"))).absolute()
    file_name = "liboqs.dylib" if sys.platform == "darwin" else "liboqs.so"
    places = [str(prefix / folder / file_name) for folder in ("lib", "lib64")]
    return any(_loads(place) for place in [ctypes.util.find_library("oqs"), *places] if place)


def _loads(place: str) -> bool:
    try:
        ctypes.CDLL(place)
    except OSError:
        return False
    return True


def _import_oqs() -> ModuleType:
    # Without the C library, the import would download and build it, or exit the process.
    if not is_installed():
        raise LiboqsUnavailable("the liboqs C library was not found")
    # The import also logs to stdout, through a handler of its own.
    logger = logging.getLogger("oqs.oqs")
    with _importing:
        was_disabled, logger.disabled = logger.disabled, True
        try:
            return importlib.import_module("oqs")
        except ImportError as error:
            raise SionError("liboqs-python is missing; run `pip install liboqs-python`") from error
        except AttributeError as error:
            raise LiboqsUnavailable(f"liboqs is too old for liboqs-python ({error})") from error
        finally:
            logger.disabled = was_disabled


class Verifier:
    """One of liboqs's signature mechanisms. Threads may share it."""

    def __init__(self, mechanism: str) -> None:
        oqs = _import_oqs()
        if mechanism not in oqs.get_enabled_sig_mechanisms():
            raise LiboqsUnavailable(f"liboqs {oqs.oqs_version()} was built without {mechanism}")
        self._mechanism = oqs.Signature(mechanism)
        weakref.finalize(self, self._mechanism.free).atexit = False

    def verify_many(self, items: Sequence[tuple[bytes, bytes, bytes, bytes]]) -> list[bool]:
        """A verdict for each `(public_key, message, context, signature)`."""
        return [self._verify(*item) for item in items]

    def _verify(self, public_key: bytes, message: bytes, context: bytes, signature: bytes) -> bool:
        for part in (public_key, message, context, signature):
            if not isinstance(part, bytes):
                raise TypeError(f"an item's parts must be bytes, not {type(part).__name__}")
        # liboqs-python would pad a short key with zeros, and raise on a long one.
        return (
            len(public_key) == self._mechanism.length_public_key
            and len(signature) == self._mechanism.length_signature
            and len(context) <= CONTEXT_BYTES_MAX
            and self._mechanism.verify_with_ctx_str(message, signature, context, public_key)
        )
