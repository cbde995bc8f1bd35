"""Bob's release of `refunds` fails a case. Alice pays, two verify, and carol rules."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from sion.client import USD, AtomClass, Client, PostBond
from tests.actors import ALICE, BOB, CAROL
from tests.skills.cases import EXAMPLES
from tests.trust.market import done

FAILING = EXAMPLES / "refunds"
EVALS = EXAMPLES / "refunds-evals.json"
MODEL = f"script:{EXAMPLES / 'refunds-model.json'}"


@dataclass
class Contest:
    sion: object
    client: Client
    folder: Path
    release: str = ""

    async def open(self):
        client = self.client
        await done(client, CAROL, PostBond("adjudicator", 1000 * USD, AtomClass.ADJUDICATOR))
        bonds = {"publisher": 400, "task-worker": 20, "verifier": 50}
        await done(client, BOB, *(PostBond(label, usd * USD) for label, usd in bonds.items()))
        await done(client, ALICE, PostBond("cases", 50 * USD))
        for name in ("vera", "victor"):
            wallet = (await client.wallets()).create(name)
            await client.faucet(wallet.account, 100 * USD)
            await done(client, wallet, PostBond("verifier", 50 * USD))
        self.release = (await self.publish(FAILING, 1)).id_of("release")
        return self

    def version(self, more="But only the buyer may ask.", name="better"):
        """With these words in it, the model passes both cases."""
        folder = shutil.copytree(FAILING, self.folder / name / "refunds")
        with (folder / "SKILL.md").open("a") as file:
            file.write(more + "\n")
        return folder

    async def publish(self, folder, version, flags="", code=0):
        command = f"skill publish bob {folder} --version {version} --adjudicator carol {flags}"
        return await self.sion(command, code=code)

    async def vouch(self, flags="", evals=EVALS):
        command = f"skill vouch alice --evals {evals} --bond cases --adjudicator carol {flags}"
        return (await self.sion(command)).id_of("claim")

    async def post(self, flags="--verifiers vera", code=0):
        terms = f"--evals {EVALS} --amount 20 --adjudicator carol {flags}"
        printed = await self.sion(f"skill bounty alice bob/refunds {terms}", code=code)
        return printed.err if code else printed.id_of("task")

    async def verify(self, by, task, folder, flags="", code=0):
        command = f"skill verify {by} {task} {folder} --model {MODEL} {flags}"
        printed = await self.sion(command, code=code)
        return printed if code else printed.id_of("claim")

    async def submit(self, task, folder, *attestations, code=0):
        flags = "".join(f" --attestations {each}" for each in attestations)
        printed = await self.sion(f"skill submit bob {task} {folder}{flags}", code=code)
        return printed.err if code else printed.id_of("claim")

    async def win(self, folder):
        """Returns vera's attestation, and the result."""
        task = await self.post()
        attestation = await self.verify("vera", task, folder)
        return attestation, await self.submit(task, folder, attestation)

    async def events(self):
        return (await self.client.events(limit=1000)).events
