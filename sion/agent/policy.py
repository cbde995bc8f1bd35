"""What each level of autonomy lets a call do."""

from enum import Enum, StrEnum


class Effect(StrEnum):
    """The strongest thing that a tool can do, weakest first."""

    READ = "read"
    WRITE = "write"
    EXTERNAL = "external"
    SPEND = "spend"

    @property
    def leaves(self) -> bool:
        """Whether it can carry data or money out."""
        return self in (Effect.EXTERNAL, Effect.SPEND)


class Level(StrEnum):
    L0 = "L0"
    L1 = "L1"
    L2 = "L2"
    L3 = "L3"
    L4 = "L4"
    L5 = "L5"
    L6 = "L6"


class Verdict(Enum):
    RUN = "run"
    ASK = "ask"
    REFUSE = "refuse"


LEVEL_DEFAULT = Level.L5

_RUN, _ASK, _REFUSE = Verdict.RUN, Verdict.ASK, Verdict.REFUSE

# A column for each effect, in the order of `Effect`.
_VERDICTS = {
    Level.L0: (_REFUSE, _REFUSE, _REFUSE, _REFUSE),
    Level.L1: (_RUN, _REFUSE, _REFUSE, _REFUSE),
    Level.L2: (_RUN, _ASK, _REFUSE, _REFUSE),
    Level.L3: (_RUN, _RUN, _REFUSE, _REFUSE),
    Level.L4: (_RUN, _RUN, _ASK, _REFUSE),
    Level.L5: (_RUN, _RUN, _RUN, _ASK),
    Level.L6: (_RUN, _RUN, _RUN, _RUN),
}


def judge(level: Level, effect: Effect) -> Verdict:
    return _VERDICTS[level][list(Effect).index(effect)]
