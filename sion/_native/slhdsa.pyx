"""SLH-DSA-SHA2-128f: keys, signing and batch verification."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport uint8_t

from sion._native import simd
from sion.errors import SionError


cdef extern from "slhdsa/slhdsa.h" nogil:
    enum:
        SLH_SEED_BYTES
        SLH_SECRET_KEY_BYTES
        SLH_PUBLIC_KEY_BYTES
        SLH_RANDOMNESS_BYTES
        SLH_SIGNATURE_BYTES
        SLH_CONTEXT_BYTES_MAX

    ctypedef enum sion_path:
        pass

    ctypedef struct slh_engine:
        pass

    ctypedef struct slh_message:
        const uint8_t *bytes
        const uint8_t *context
        size_t length
        uint8_t context_length

    ctypedef struct slh_claim:
        const uint8_t *public_key
        const uint8_t *signature
        slh_message message
        bint valid

    slh_engine slh_engine_for(sion_path path)
    void slh_verify(const slh_engine *engine, slh_claim *claims, size_t count)
    void slh_public_key(const slh_engine *engine, const uint8_t *seed, uint8_t *public_key)
    bint slh_sign(
        const slh_engine *engine,
        const uint8_t *secret_key,
        const slh_message *message,
        const uint8_t *randomness,
        uint8_t *signature,
    )

SEED_BYTES = SLH_SEED_BYTES
SECRET_KEY_BYTES = SLH_SECRET_KEY_BYTES
PUBLIC_KEY_BYTES = SLH_PUBLIC_KEY_BYTES
RANDOMNESS_BYTES = SLH_RANDOMNESS_BYTES
SIGNATURE_BYTES = SLH_SIGNATURE_BYTES
CONTEXT_BYTES_MAX = SLH_CONTEXT_BYTES_MAX


cdef class _Engine:
    cdef slh_engine kernels


cdef dict engines = {}


cdef slh_engine engine_for(path) except *:
    cdef _Engine engine = engines.get(path)
    if engine is None:
        engine = _Engine()
        engine.kernels = slh_engine_for(<sion_path><int>simd.number(path))
        engines[path] = engine
    return engine.kernels


cdef inline uint8_t *start_of(bytes data) noexcept:
    return <uint8_t *>PyBytes_AS_STRING(data)


cdef slh_message message_of(bytes message, bytes context) except *:
    if context is None:
        return slh_message(start_of(message), NULL, len(message), 0)
    return slh_message(start_of(message), start_of(context), len(message), len(context))


cdef require_length(name, bytes value, Py_ssize_t length):
    if len(value) != length:
        raise ValueError(f"an SLH-DSA {name} must be {length} bytes, not {len(value)}")


cdef list verify_items(items, path, bint internal):
    cdef slh_engine engine = engine_for(path)
    cdef bytes key, message, context, signature
    cdef list verdicts = []
    # Holds the bytes, since another thread may change `items` while the GIL is released.
    cdef list well_formed = []
    for key, message, context, signature in items:
        if key is None or message is None or context is None or signature is None:
            raise TypeError("an item's key, message, context and signature must all be bytes")
        if (
            len(key) == SLH_PUBLIC_KEY_BYTES
            and len(signature) == SLH_SIGNATURE_BYTES
            and len(context) <= SLH_CONTEXT_BYTES_MAX
        ):
            well_formed.append((len(verdicts), key, message, context, signature))
        verdicts.append(False)

    cdef size_t i, count = len(well_formed)
    cdef slh_claim *claims = <slh_claim *>PyMem_Malloc(count * sizeof(slh_claim))
    if claims == NULL:
        raise MemoryError
    try:
        for i in range(count):
            _, key, message, context, signature = well_formed[i]
            claims[i].public_key = start_of(key)
            claims[i].signature = start_of(signature)
            claims[i].message = message_of(message, None if internal else context)
        with nogil:
            slh_verify(&engine, claims, count)
        for i in range(count):
            verdicts[well_formed[i][0]] = claims[i].valid
    finally:
        PyMem_Free(claims)
    return verdicts


def verify_many(items, path=None):
    return verify_items(items, path, internal=False)


def verify_many_internal(items, path=None):
    padded = [(key, message, b"", signature) for key, message, signature in items]
    return verify_items(padded, path, internal=True)


def public_key(bytes seed not None, path=None):
    require_length("seed", seed, SLH_SEED_BYTES)
    cdef slh_engine engine = engine_for(path)
    cdef const uint8_t *seed_start = start_of(seed)
    cdef uint8_t[SLH_PUBLIC_KEY_BYTES] key
    with nogil:
        slh_public_key(&engine, seed_start, key)
    return key[:SLH_PUBLIC_KEY_BYTES]


def sign(
    bytes secret_key not None,
    bytes message not None,
    bytes context not None,
    bytes randomness,
    path=None,
):
    require_length("secret key", secret_key, SLH_SECRET_KEY_BYTES)
    if len(context) > SLH_CONTEXT_BYTES_MAX:
        raise ValueError(
            f"an SLH-DSA context must be at most {CONTEXT_BYTES_MAX} bytes, not {len(context)}"
        )
    cdef const uint8_t *randomness_start = NULL
    if randomness is not None:
        require_length("signature's randomness", randomness, SLH_RANDOMNESS_BYTES)
        randomness_start = start_of(randomness)

    cdef slh_engine engine = engine_for(path)
    cdef slh_message framed = message_of(message, context)
    cdef bytes signature = PyBytes_FromStringAndSize(NULL, SLH_SIGNATURE_BYTES)
    cdef const uint8_t *key_start = start_of(secret_key)
    cdef uint8_t *signature_start = start_of(signature)
    cdef bint sound
    with nogil:
        sound = slh_sign(&engine, key_start, &framed, randomness_start, signature_start)
    if not sound:
        raise SionError(
            "the SLH-DSA secret key is damaged: its root does not follow from its seed; "
            "restore the key from a backup"
        )
    return signature
