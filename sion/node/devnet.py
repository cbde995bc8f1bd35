"""A devnet: one process that holds every validator's keys, and keeps its chain in a folder."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from sion.crypto.keys import SEED_BYTES, KeyPolicy, SigningKeys
from sion.errors import SionError
from sion.ledger import chain
from sion.ledger.devnet import VALIDATOR_STAKE, devnet_genesis
from sion.ledger.genesis import Genesis
from sion.ledger.storage import read_genesis, write_genesis
from sion.ledger.validators import Validator
from sion.node import sequencer
from sion.node.certifier import SoloCertifier
from sion.node.clock import Clock, ManualClock
from sion.node.engine import Engine
from sion.node.sequencer import Stopped
from sion.node.serving import answering, listen, node_api, node_verifier, url_of
from sion.node.signatures import SignatureWindow
from sion.store.files import StoreError, check_version, locked, write_file
from sion.trust.routes import Names

VALIDATORS_DEFAULT = 4
PULSE_MS_DEFAULT = 10_000
SEED_FILE_VERSION = 1


@dataclass(frozen=True)
class Settings:
    """The first three are fixed when the chain is made. Left out, they are as it has them."""

    validators: int | None = None
    pulse_ms: int | None = None
    manual_clock: bool | None = None
    verifier: str = "native"
    cross_check: bool = False
    chain_limits: chain.Limits = field(default_factory=chain.Limits)
    queue_limits: sequencer.Limits = field(default_factory=sequencer.Limits)


@dataclass(frozen=True)
class Devnet:
    url: str
    engine: Engine

    async def run_until(self, stop: asyncio.Event) -> None:
        """Raises the error that stops the node first, if one does."""
        loop, failure = asyncio.get_running_loop(), self.engine.failure
        failure.add_done_callback(lambda _: loop.call_soon_threadsafe(stop.set))
        await stop.wait()
        if not failure.done():
            return
        if isinstance(error := failure.result(), SionError):
            raise Stopped(
                f"the node has stopped: {error}. Every transaction that it answered is kept, "
                "so mend the cause and start it again"
            )
        raise error


@asynccontextmanager
async def serve_devnet(
    folder: Path,
    settings: Settings | None = None,
    host: str = "127.0.0.1",
    port: int = 0,
    names: Names | None = None,
) -> AsyncIterator[Devnet]:
    """Serves the chain in `folder`, making it if there is none. Port 0 takes any free port.

    The trust routes know the well-known accounts by name, and any that `names` gives.
    """
    settings = settings or Settings()
    async with AsyncExitStack() as stack:
        opened = ExitStack()
        stack.push_async_callback(asyncio.to_thread, opened.close)
        engine = await asyncio.to_thread(opened.enter_context, open_devnet(folder, settings))
        listener = stack.enter_context(listen(host, port))
        url = url_of(listener, host)
        verifier_name = "native and liboqs" if settings.cross_check else settings.verifier
        routes = node_api(engine, folder, url, verifier_name, names)
        application, _ = await stack.enter_async_context(routes)
        await stack.enter_async_context(answering(application, listener))
        yield Devnet(url, engine)


@contextmanager
def open_devnet(folder: Path, settings: Settings) -> Iterator[Engine]:
    """The node without its API."""
    with ExitStack() as stack:
        verifier = stack.enter_context(node_verifier(settings.verifier, settings.cross_check))
        try:
            genesis, keys = _load_or_create(folder, settings)
            opened = stack.enter_context(chain.Chain(folder, genesis, settings.chain_limits))
            signatures = SignatureWindow(folder / "signatures", opened.head.height)
        except OSError as error:
            raise StoreError(f"cannot keep a chain in {folder}: {error.strerror}") from error
        certifier = stack.enter_context(closing(SoloCertifier(genesis, keys)))
        clock = ManualClock(opened.head.time_ms) if genesis.manual_clock else Clock()
        engine = Engine(opened, verifier, certifier, signatures, clock, settings.queue_limits)
        yield stack.enter_context(closing(engine))


class _SeedFile(msgspec.Struct):
    version: int
    seed: bytes


def _load_or_create(folder: Path, settings: Settings) -> tuple[Genesis, list[SigningKeys]]:
    path = folder / "validators.seed"
    with locked(folder / "genesis.lock"):
        genesis = read_genesis(folder)
        if genesis is None:
            _check_unused(folder)
            write_file(
                path, msgspec.json.encode(_SeedFile(SEED_FILE_VERSION, os.urandom(SEED_BYTES)))
            )
        count = len(genesis.validators) if genesis else settings.validators or VALIDATORS_DEFAULT
        keys = validator_keys(path, count)
        if genesis is None:
            genesis = devnet_genesis(
                [Validator(each.public.encoded, VALIDATOR_STAKE) for each in keys],
                Clock().now_ms(),
                settings.pulse_ms or PULSE_MS_DEFAULT,
                bool(settings.manual_clock),
            )
            write_genesis(folder, genesis)
    check_settings(folder, genesis, settings)
    return genesis, keys


def _check_unused(folder: Path) -> None:
    """A node deletes and overwrites files under these names, so they must not be someone's own."""
    for name in ("index", "lock", "signatures", "state", "trust"):
        if (folder / name).exists():
            raise StoreError(
                f"{folder} holds no chain, but has a {name!r} that a new one would write over; "
                "give --data-dir an empty folder"
            )


def validator_keys(path: Path, count: int) -> list[SigningKeys]:
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_SeedFile)
        check_version(path, stored.version, SEED_FILE_VERSION)
        return [SigningKeys(stored.seed, KeyPolicy.DUAL, number) for number in range(count)]
    except (FileNotFoundError, msgspec.DecodeError, ValueError):
        raise StoreError(f"{path} is missing or damaged; restore it from a backup") from None


def check_settings(folder: Path, genesis: Genesis, settings: Settings) -> None:
    clock = "a manual clock" if genesis.manual_clock else "the real clock"
    for wanted, actual, description in (
        (settings.validators, len(genesis.validators), f"{len(genesis.validators)} validators"),
        (settings.pulse_ms, genesis.pulse_ms, f"a Pulse of {genesis.pulse_ms / 1000:g} s"),
        (settings.manual_clock, genesis.manual_clock, clock),
    ):
        if wanted not in (None, actual):
            raise SionError(
                f"the chain in {folder} was made with {description}, which cannot change; "
                "leave that option out, or make another chain with --data-dir"
            )
