"""The first stage: decodes envelopes and checks every signature, in batches."""

import threading
from collections import OrderedDict

from sion._native.envelope import Envelope
from sion.crypto.keys import PublicKeys, Signed, verify_all
from sion.crypto.verifier import BatchVerifier
from sion.ledger.catalog import LEDGERS_OWN, OPERATIONS
from sion.ledger.chain import Chain
from sion.ledger.refusals import Refusal, pack_figures
from sion.ledger.view import View

KEYS_CACHED = 8192


class Admission:
    """Keys are stored under their digest and never change, so this can run ahead of execution.

    Whether those keys sign for the sender is decided later, at the transaction's place in a block.
    """

    def __init__(self, chain: Chain, verifier: BatchVerifier) -> None:
        self._chain = chain
        self._verifier = verifier
        self._keys: OrderedDict[bytes, PublicKeys] = OrderedDict()
        self._caching = threading.Lock()

    def admit(self, raw_envelopes: list[bytes]) -> list[Envelope]:
        """Returns every envelope. Those that must not run carry the code that says why."""
        envelopes = self._chain.decoder.decode(raw_envelopes)
        readable = [each for each in envelopes if not each.code and _payloads_are_canonical(each)]
        known = self._known_keys({each.signer for each in readable if not each.carried_keys})

        domains = self._chain.domains
        signed: list[Signed] = []
        owners: list[Envelope] = []
        for envelope in readable:
            carried = envelope.carried_keys
            keys = PublicKeys(carried) if carried else known.get(envelope.signer)
            if keys is None:
                envelope.reject(Refusal.UNKNOWN_KEYS, pack_figures(envelope.signer))
            elif keys.policy != envelope.policy:
                envelope.reject(Refusal.BAD_SIGNATURE)
            else:
                context = domains.batch if envelope.batched else domains.single
                signed.append((keys, envelope.message, context, envelope.signature))
                owners.append(envelope)
                for consenter, digest, signature in envelope.consents:
                    signed.append((PublicKeys(consenter), digest, domains.consent, signature))
                    owners.append(envelope)

        for envelope, valid in zip(owners, verify_all(self._verifier, signed), strict=True):
            if not valid:
                envelope.reject(Refusal.BAD_SIGNATURE)
        return envelopes

    def _known_keys(self, digests: set[bytes]) -> dict[bytes, PublicKeys]:
        with self._caching:
            known = {digest: self._keys.pop(digest) for digest in digests if digest in self._keys}
        if missing := digests - known.keys():
            with self._chain.reading() as (state, _):
                view = View(state.get)
                known |= {digest: keys for digest in missing if (keys := view.keys(digest))}
        with self._caching:
            self._keys.update(known)
            while len(self._keys) > KEYS_CACHED:
                self._keys.popitem(last=False)
        return known


def _payloads_are_canonical(envelope: Envelope) -> bool:
    for code, payload, offset in envelope.foreign:
        if code in LEDGERS_OWN:
            envelope.reject(Refusal.UNKNOWN_OPERATION, pack_figures(code))
            return False
        try:
            OPERATIONS[code].decode(payload)
        except ValueError:
            envelope.reject(Refusal.MALFORMED, pack_figures(offset))
            return False
    return True
