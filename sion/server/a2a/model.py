"""A2A's objects as 1.0 writes them. Fields that are of no use here are left out, and ignored."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct

ID_LENGTH_MAX = 128
LABEL_LENGTH_MAX = 255
URL_LENGTH_MAX = 4096
HISTORY_LENGTH_MAX = (1 << 31) - 1
PARTS_MAX = 32
PAGE_DEFAULT = 50
PAGE_MAX = 100

Id = Annotated[str, Meta(max_length=ID_LENGTH_MAX)]
GivenId = Annotated[str, Meta(min_length=1, max_length=ID_LENGTH_MAX)]
Label = Annotated[str, Meta(max_length=LABEL_LENGTH_MAX)]
HistoryLength = Annotated[int, Meta(ge=0, le=HISTORY_LENGTH_MAX)]


class State(StrEnum):
    UNSPECIFIED = "TASK_STATE_UNSPECIFIED"
    SUBMITTED = "TASK_STATE_SUBMITTED"
    WORKING = "TASK_STATE_WORKING"
    INPUT_REQUIRED = "TASK_STATE_INPUT_REQUIRED"
    AUTH_REQUIRED = "TASK_STATE_AUTH_REQUIRED"
    COMPLETED = "TASK_STATE_COMPLETED"
    FAILED = "TASK_STATE_FAILED"
    CANCELED = "TASK_STATE_CANCELED"
    REJECTED = "TASK_STATE_REJECTED"

    @property
    def is_active(self) -> bool:
        return self in (State.SUBMITTED, State.WORKING)

    @property
    def is_terminal(self) -> bool:
        return self in (State.COMPLETED, State.FAILED, State.CANCELED, State.REJECTED)

    @property
    def label(self) -> str:
        """As 0.3 writes it."""
        return self.name.lower().replace("_", "-")


class Wire(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Part(Wire, frozen=True):
    text: str | None = None
    raw: str | None = None
    """Base64."""
    url: Annotated[str, Meta(max_length=URL_LENGTH_MAX)] | None = None
    data: Any = UNSET
    filename: Label | None = None
    media_type: Label | None = None

    def __post_init__(self) -> None:
        others = (self.text, self.raw, self.url)
        if sum(each is not None for each in others) + (self.data is not UNSET) != 1:
            raise ValueError("a part holds exactly one text, file or piece of data")


class Message(Wire, frozen=True):
    message_id: GivenId
    role: Literal["ROLE_USER", "ROLE_AGENT"]
    parts: Annotated[tuple[Part, ...], Meta(min_length=1, max_length=PARTS_MAX)]
    context_id: Id | None = None
    task_id: Id | None = None


class Artifact(Wire, frozen=True):
    artifact_id: str
    name: str
    parts: tuple[Part, ...]


class TaskStatus(Wire, frozen=True):
    state: State
    timestamp: datetime
    message: Message | None = None


class Task(Wire, frozen=True):
    id: str
    context_id: str
    status: TaskStatus
    artifacts: tuple[Artifact, ...] = ()
    history: tuple[Message, ...] = ()
    metadata: dict[str, str] | None = None


class StatusUpdate(Wire, frozen=True):
    task_id: str
    context_id: str
    status: TaskStatus


class ArtifactUpdate(Wire, frozen=True):
    task_id: str
    context_id: str
    artifact: Artifact
    append: bool
    last_chunk: bool


Update = Task | StatusUpdate | ArtifactUpdate


class Configuration(Wire, frozen=True):
    accepted_output_modes: tuple[str, ...] | None = None
    history_length: HistoryLength | None = None
    return_immediately: bool = False
    task_push_notification_config: Any = None


class Sending(Wire, frozen=True):
    message: Message
    configuration: Configuration | None = None


class Naming(Wire, frozen=True):
    id: GivenId
    history_length: HistoryLength | None = None


class Listing(Wire, frozen=True):
    context_id: Id | None = None
    status: State = State.UNSPECIFIED
    status_timestamp_after: Annotated[datetime, Meta(tz=True)] | None = None
    page_size: Annotated[int, Meta(ge=1, le=PAGE_MAX)] = PAGE_DEFAULT
    page_token: str = ""
    history_length: HistoryLength | None = None
    include_artifacts: bool = False


class Page(Wire, frozen=True):
    tasks: list[Task]
    next_page_token: str
    page_size: int
    total_size: int
