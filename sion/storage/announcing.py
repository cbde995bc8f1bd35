"""A provider's URL on the ledger, for those who know it only from a deal."""

from sion.client import Claim, Client, IndexClaim, IssueClaim, signature_formula
from sion.errors import SionError
from sion.ledger.claims import VALID_FOR_MAX
from sion.storage.desk import Desk

SCHEMA = "storage.url/v1"
KEY = "storage:url"


async def announced(client: Client, provider: bytes) -> str | None:
    """Its latest word, expired or not: what comes from there is checked anyway."""
    found = await client.indexed(provider, KEY, proven=True)
    return found.value.claim.subject if found and found.value.claim.schema == SCHEMA else None


async def announce(desk: Desk, url: str) -> None:
    if await announced(desk.client, desk.wallet.account) == url:
        return
    signer = await desk.client.signer(desk.wallet)
    # A key moves only to a later claim, so going back to an earlier URL takes one that differs.
    earlier = await desk.client.indexed(desk.wallet.account, KEY)
    payload, formula = earlier.id if earlier else b"", signature_formula(signer.keys.public.policy)
    claim = Claim(
        desk.wallet.account, SCHEMA, url, payload, formula, VALID_FOR_MAX, detection_permille=0
    )
    if not (await desk.send(IssueClaim.of(claim), IndexClaim(KEY, claim.id)))[-1].ok:
        raise SionError("cannot announce the URL; mend what is said above, or leave out --announce")
