"""The typed async API to a sion node. docs/python.md lists what is public."""

from sion.client.client import Client, Unseen
from sion.client.connection import NodeError, NodeUnreachable, OutcomeUnknown, WrongChain
from sion.client.light import LightClient, Proven, Receipt, Trust
from sion.client.signing import Signed, Signer
from sion.client.subagents import size_children
from sion.client.wallets import UnknownName, Wallet, WalletError, Wallets
from sion.crypto.keys import KeyPolicy
from sion.errors import SionError
from sion.ledger.headers import BadProof
from sion.ledger.money import USD, format_usd, parse_usd
from sion.ledger.operations import (
    Caveats,
    Child,
    Narrow,
    Pay,
    Reclaim,
    Register,
    Resume,
    Revoke,
    SetCard,
    Spawn,
    Suspend,
    Transfer,
)
from sion.ledger.outcomes import Outcome, Result
from sion.ledger.refusals import Refusal
from sion.ledger.view import agent_id

__all__ = [
    "USD",
    "BadProof",
    "Caveats",
    "Child",
    "Client",
    "KeyPolicy",
    "LightClient",
    "Narrow",
    "NodeError",
    "NodeUnreachable",
    "Outcome",
    "OutcomeUnknown",
    "Pay",
    "Proven",
    "Receipt",
    "Reclaim",
    "Refusal",
    "Register",
    "Result",
    "Resume",
    "Revoke",
    "SetCard",
    "Signed",
    "Signer",
    "SionError",
    "Spawn",
    "Suspend",
    "Transfer",
    "Trust",
    "UnknownName",
    "Unseen",
    "Wallet",
    "WalletError",
    "Wallets",
    "WrongChain",
    "agent_id",
    "format_usd",
    "parse_usd",
    "size_children",
]
