"""A market of one skill: bob publishes, alice backs an agent, and carol rules."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sion.client import USD, Client, KeyPolicy, Wallet
from sion.client.connection import if_found
from sion.skills.bundles import Bundle
from sion.skills.sources import own_skills, read_source
from sion.skills.supply.slots import Slot
from tests.actors import BOB
from tests.skills.folders import write_skill

DECLARED = """
allowed-tools: Write(reports/*)
metadata:
  sion-network: api.example.com
  sion-secrets: REPORT_TOKEN
"""


@dataclass
class Market:
    sion: object
    client: Client
    folder: Path
    """The skill's, which `write` changes."""
    agent: bytes = b""

    def write(self, files=None, extra=DECLARED, **parts):
        files = files or {"scripts/send.sh": "echo sent"}
        return Bundle.read(write_skill(self.folder.parent, "reports", files, extra=extra, **parts))

    async def register(self, name, funding=200):
        wallet = (await self.client.wallets()).create(name, KeyPolicy.LATTICE)
        await self.sion(f"agent register alice {name} --funding {funding}")
        await self.client.faucet(wallet.account, 5 * USD)
        return (await self.client.account(wallet.account)).agent

    async def publish(self, flags="", version=1, by="bob", code=0):
        command = f"skill publish {by} {self.folder} --version {version} --adjudicator carol"
        printed = await self.sion(f"{command} {flags}", code=code)
        return printed.err if code else printed.id_of("release")

    async def audit(self, flags="", by="alice"):
        command = f"skill audit {by} {self.folder} --bond auditor --adjudicator carol {flags}"
        return (await self.sion(command)).id_of("audit")

    async def install(self, flags="", release="bob/reports", by="alice helper", code=0):
        return await self.sion(
            f"skill install {by} {release} --accept-permissions {flags}", code=code
        )

    @property
    def place(self):
        return own_skills(self.agent.hex()) / "reports"

    @property
    def installed(self):
        return read_source(self.place).installed

    async def live(self):
        """The ids of the agent's live reservations."""
        signed = Slot(self.agent, "reports").reservations()
        found = [await if_found(self.client.reservation(each)) for each in signed]
        return [each.id.hex() for each in found if each and each.value.live]

    async def reserved(self, owner: Wallet = BOB, label="publisher"):
        return (await self.client.bond(owner.account, label)).reserved / USD

    async def break_bond(self, claim, label):
        opened = await self.sion(f"challenge carol {claim} {label} 1")
        await self.sion(f"rule carol {opened.id_of('challenge')} --upheld")


@contextmanager
def elsewhere(monkeypatch, home):
    """On a machine that shares only the node."""
    with monkeypatch.context() as patch:
        patch.setenv("SION_HOME", str(home))
        yield
