"""OpenSSL's own ML-DSA and SLH-DSA, through its EVP interface. They came with version 3.5.

Set OPENSSL_LIBCRYPTO to a library's path where the system's is older.
"""

import ctypes
import ctypes.util
import os
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_ulong, c_void_p
from functools import cache

VERSION_MIN = 0x30500000
_OCTET_STRING = 5

_FUNCTIONS = {
    "EVP_SIGNATURE_fetch": (c_void_p, c_void_p, c_char_p, c_char_p),
    "EVP_PKEY_new_raw_public_key_ex": (c_void_p, c_void_p, c_char_p, c_char_p, c_char_p, c_size_t),
    "EVP_PKEY_new_raw_private_key_ex": (c_void_p, c_void_p, c_char_p, c_char_p, c_char_p, c_size_t),
    "EVP_PKEY_free": (None, c_void_p),
    "EVP_PKEY_CTX_new_from_pkey": (c_void_p, c_void_p, c_void_p, c_char_p),
    "EVP_PKEY_CTX_free": (None, c_void_p),
    "EVP_PKEY_verify_message_init": (c_int, c_void_p, c_void_p, c_void_p),
    "EVP_PKEY_verify": (c_int, c_void_p, c_char_p, c_size_t, c_char_p, c_size_t),
    "EVP_PKEY_sign_message_init": (c_int, c_void_p, c_void_p, c_void_p),
    "EVP_PKEY_sign": (c_int, c_void_p, c_char_p, c_void_p, c_char_p, c_size_t),
    "OpenSSL_version": (c_char_p, c_int),
}


class _Parameter(ctypes.Structure):
    _fields_ = (
        *(("key", c_char_p), ("data_type", c_uint), ("data", c_char_p)),
        *(("data_size", c_size_t), ("return_size", c_size_t)),
    )


@cache
def _library() -> ctypes.CDLL | None:
    if not (path := os.environ.get("OPENSSL_LIBCRYPTO") or ctypes.util.find_library("crypto")):
        return None
    # Python has loaded the system's libcrypto, whose symbols would otherwise stand in for its own.
    library = ctypes.CDLL(path, os.RTLD_LOCAL | getattr(os, "RTLD_DEEPBIND", 0))
    library.OpenSSL_version_num.restype = c_ulong
    if library.OpenSSL_version_num() < VERSION_MIN:
        return None
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def is_installed() -> bool:
    return _library() is not None


def name() -> str:
    return " ".join(_library().OpenSSL_version(0).decode().split()[:2])


@cache
def _with_context(context: bytes) -> ctypes.Array:
    return (_Parameter * 2)(_Parameter(b"context-string", _OCTET_STRING, context, len(context)))


class Keys:
    """Loads each key once, and keeps it ready to use, as a node that relied on OpenSSL would."""

    def __init__(self) -> None:
        self._ssl, self._loaded = _library(), {}

    def __del__(self) -> None:
        for operation, _ in self._loaded.values():
            self._ssl.EVP_PKEY_CTX_free(operation)

    def verify(self, scheme: str, items: list[tuple[bytes, bytes, bytes, bytes]]) -> list[bool]:
        ssl, verdicts = self._ssl, []
        for public_key, message, context, signature in items:
            operation, algorithm = self._load(
                ssl.EVP_PKEY_new_raw_public_key_ex, scheme, public_key
            )
            ssl.EVP_PKEY_verify_message_init(operation, algorithm, _with_context(context))
            verdict = ssl.EVP_PKEY_verify(
                operation, signature, len(signature), message, len(message)
            )
            verdicts.append(verdict == 1)
        return verdicts

    def sign(self, scheme: str, secret_key: bytes, message: bytes, context: bytes) -> bytes:
        ssl, signature = self._ssl, ctypes.create_string_buffer(1 << 15)
        size = c_size_t(len(signature))
        operation, algorithm = self._load(ssl.EVP_PKEY_new_raw_private_key_ex, scheme, secret_key)
        ssl.EVP_PKEY_sign_message_init(operation, algorithm, _with_context(context))
        assert ssl.EVP_PKEY_sign(operation, signature, byref(size), message, len(message)) == 1
        return signature.raw[: size.value]

    def _load(self, new_key, scheme: str, raw: bytes) -> tuple[int, int]:
        if raw not in self._loaded:
            key = new_key(None, scheme.encode(), None, raw, len(raw))
            assert key, f"OpenSSL cannot load a key of {scheme}"
            operation = self._ssl.EVP_PKEY_CTX_new_from_pkey(None, key, None)
            self._ssl.EVP_PKEY_free(key)  # the operation holds it now
            self._loaded[raw] = operation, _algorithm(scheme)
        return self._loaded[raw]


@cache
def _algorithm(scheme: str) -> int:
    return _library().EVP_SIGNATURE_fetch(None, scheme.encode(), None)
