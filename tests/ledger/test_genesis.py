import msgspec
import pytest

from sion.ledger.genesis import Genesis
from tests.ledger.harness import genesis_of, keys

GENESIS = genesis_of({"alice": 1})
TIME, ACCOUNTS = 1, 4


@pytest.mark.parametrize(
    ("field", "value", "problem"),
    [
        (TIME, -1, ">= 0"),
        (TIME, 2**63, "<="),
        (ACCOUNTS, [[b"", 1]], "not the public keys"),
        (ACCOUNTS, [[b"\x09" + keys("alice").public.encoded[1:], 1]], "KeyPolicy"),
    ],
)
def test_a_genesis_that_no_chain_could_start_from_is_refused(field, value, problem):
    fields = msgspec.msgpack.decode(GENESIS.encode())
    assert Genesis.decode(msgspec.msgpack.encode(fields)) == GENESIS
    fields[field] = value
    with pytest.raises(ValueError, match=problem):
        Genesis.decode(msgspec.msgpack.encode(fields))
