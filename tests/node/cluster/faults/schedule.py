"""Which faults a seed brings, and when. Nothing here touches a process."""

import random
from dataclasses import dataclass, replace

from sion.node.cluster.ordering import COMPACT_SECONDS, RETAIN_SECONDS
from tests.node.cluster.faults.cluster import VALIDATORS
from tests.node.cluster.faults.links import Cut

HOUR_MS = 3_600_000
OFFSETS_MS = (2000, 4000, 8000, 40_000, HOUR_MS, 30 * HOUR_MS)
ABSENCE_SECONDS = RETAIN_SECONDS + 2 * COMPACT_SECONDS + 2
HISTORIAN = 0
"""This validator never joins from a snapshot, so every block can be read in the end."""

# Each kind is a method of `Injector`. Faults that overlap never take the same thing: their
# validators' processes, or else the etcd, the links, the clocks or the epoch.
_KINDS = {
    "kill": ("processes", 1),
    "kill_two": ("processes", 2),
    "kill_twice": ("processes", 1),
    "kill_all": ("processes", 4),
    "pause": ("processes", 1),
    "pause_two": ("processes", 2),
    "restore": ("processes", 1),
    "wipe": ("processes", 1),
    "absence": ("processes", 1),
    "kill_etcd_leader": ("etcd", 0),
    "pause_etcd_leader": ("etcd", 0),
    "pause_etcd_follower": ("etcd", 0),
    "pause_etcd_majority": ("etcd", 0),
    "cut_from_etcd": ("links", 1),
    "cut_from_peers": ("links", 1),
    "cut_calls_out": ("links", 1),
    "cut_calls_in": ("links", 1),
    "isolate": ("links", 1),
    "partition": ("links", 2),
    "skew": ("clocks", 1),
    "decide": ("epoch", 4),
}
_SLOW = ("kill_all", "restore", "wipe", "absence")


@dataclass(frozen=True)
class Fault:
    kind: str
    validators: tuple[int, ...]
    seconds: float
    delay_seconds: float = 0
    cut: Cut | None = None
    offset_ms: int = 0

    @property
    def takes(self):
        thing = _KINDS[self.kind][0]
        return set(self.validators) if thing == "processes" else {thing}

    def __str__(self):
        who = ",".join(map(str, self.validators))
        how = self.cut or (self.offset_ms and f"{self.offset_ms / 1000:+.0f} s")
        return " ".join(filter(None, (self.kind, who, how and f"({how})")))


@dataclass(frozen=True)
class Episode:
    """Faults that overlap. Payments must go on after it, before the next one begins."""

    faults: tuple[Fault, ...]
    insists: bool = True
    """Each fault lasts until its effect shows and, with a quorum left, a payment is answered."""
    settles: bool = True
    """It begins only once all four are ready."""


def short_schedule(seed):
    chance = random.Random(seed)

    def brief(kind):
        return replace(_draw(chance, kind), seconds=chance.uniform(1, 2))

    cut = chance.choice(["cut_from_etcd", "cut_from_peers", "cut_calls_out", "isolate"])
    episodes = [
        Episode((brief("kill"), replace(brief("kill_etcd_leader"), delay_seconds=0.5))),
        Episode((brief("pause"),)),
        Episode((brief(cut), brief("pause_etcd_follower"))),
        Episode((brief("partition"),)),
        Episode((replace(brief("skew"), offset_ms=chance.choice([-HOUR_MS, HOUR_MS])),)),
    ]
    chance.shuffle(episodes)
    return episodes


def long_schedule(seed):
    """Without end. Each pass has every kind, and about half of them meet one or two others."""
    chance = random.Random(seed)
    kinds = [*_KINDS, "skew", "decide", "decide"]
    quick = [kind for kind in _KINDS if kind not in _SLOW]
    while True:
        for kind in chance.sample(kinds, len(kinds)):
            faults = [first := _draw(chance, kind)]
            for other in chance.sample(quick, chance.choice([0, 0, 1, 2])):
                fault = _draw(chance, other)
                if not any(fault.takes & each.takes for each in faults):
                    faults.append(replace(fault, delay_seconds=chance.uniform(0, first.seconds)))
            alone = len(faults) == 1
            yield Episode(tuple(faults), insists=alone, settles=alone or chance.random() < 0.7)


def _draw(chance, kind):
    thing, count = _KINDS[kind]
    among = [each for each in VALIDATORS if kind != "wipe" or each != HISTORIAN]
    seconds = ABSENCE_SECONDS if kind == "absence" else chance.uniform(0.5, 9)
    return Fault(
        kind,
        tuple(chance.sample(among, count)),
        0 if kind == "decide" else seconds,
        cut=chance.choice(list(Cut)) if thing == "links" else None,
        offset_ms=chance.choice(OFFSETS_MS) * chance.choice([-1, 1]) if kind == "skew" else 0,
    )
