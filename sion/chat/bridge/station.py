"""What the parts of a running bridge share."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from sion.channels import Setting
from sion.channels.accounts import Account
from sion.channels.messages import Address
from sion.chat.bridge.options import Options
from sion.chat.bridge.store import TROUBLES, BridgeStore
from sion.profiles.store import Profile
from sion.text import printable

GRACE_SECONDS = 2


@dataclass(frozen=True)
class Station:
    profile: Profile
    account: Account
    options: Options
    setting: Setting
    store: BridgeStore
    troubles: dict[str, str]
    """By subject, what the operator should know of."""
    tasks: asyncio.TaskGroup
    print_line: Callable[[str], None]

    @property
    def service(self) -> str:
        return self.account.messenger.name

    def conversation(self, address: Address) -> str:
        return address.conversation(self.service)

    def command(self, name: str) -> str:
        """As people write it on this messenger."""
        return self.account.messenger.command_prefix + name

    def next_number(self) -> int:
        return self.store.next_number(self.setting.clock())

    def start(self, step: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
        """None once the bridge is stopping, while a post or a run still has a moment to end."""
        try:
            return self.tasks.create_task(step)
        except RuntimeError:
            step.close()
            return None

    def say(self, subject: str, line: str) -> None:
        self.print_line(printable(f"{subject}: {line}"))

    def note_trouble(self, subject: str, trouble: str | None) -> None:
        """None says that it is over. Only a change is told and staged."""
        if trouble != self.troubles.get(subject):
            if trouble:
                self.troubles[subject] = trouble
            else:
                del self.troubles[subject]
            self.store.put(TROUBLES, subject, trouble)
            self.say(self.service, trouble or f"{subject} works again")


async def with_grace(step: Coroutine[Any, Any, None]) -> None:
    """Cancelled, it has a moment to end: a post cut off may have been made, and nobody knows."""
    task = asyncio.create_task(step)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        try:
            await asyncio.wait([task], timeout=GRACE_SECONDS)
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        raise
    task.result()
