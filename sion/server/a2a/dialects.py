"""How each version of the protocol names its methods and writes its objects."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import UNSET

from sion.server.a2a.errors import Code, RpcError
from sion.server.a2a.model import (
    Artifact,
    ArtifactUpdate,
    Message,
    Part,
    Sending,
    StatusUpdate,
    Task,
    TaskStatus,
    Update,
    Wire,
)
from sion.text import clipped

T = TypeVar("T")

_WRAPPERS = {Task: "task", StatusUpdate: "statusUpdate", ArtifactUpdate: "artifactUpdate"}
_KINDS = {
    Task: "task",
    Message: "message",
    StatusUpdate: "status-update",
    ArtifactUpdate: "artifact-update",
}
_PUSH = re.compile(r"tasks/pushNotificationConfig/\w+|\w+TaskPushNotificationConfigs?")


class Method(Enum):
    """Its names in 0.3 and in 1.0."""

    SEND = "message/send", "SendMessage"
    STREAM = "message/stream", "SendStreamingMessage"
    GET = "tasks/get", "GetTask"
    CANCEL = "tasks/cancel", "CancelTask"
    SUBSCRIBE = "tasks/resubscribe", "SubscribeToTask"
    LIST = None, "ListTasks"
    CARD = "agent/getAuthenticatedExtendedCard", "GetExtendedAgentCard"


@dataclass(frozen=True)
class Dialect:
    version: str
    methods: dict[str | None, Method]
    sending: Callable[[Any], Sending]
    task: Callable[[Task], object]
    update: Callable[[Update], object]

    def method(self, name: str) -> Method:
        if name in self.methods:
            return self.methods[name]
        if _PUSH.fullmatch(name):
            raise no_push()
        for other in DIALECTS:
            if name in other.methods:
                raise RpcError(
                    Code.VERSION_NOT_SUPPORTED,
                    f"{name} is no method of A2A {self.version}; send the header "
                    f"`A2A-Version: {other.version}`",
                )
        known = ", ".join(filter(None, self.methods))
        raise RpcError(Code.METHOD_NOT_FOUND, f"there is no method {name[:80]!r}; use {known}")


def dialect_of(version: str) -> Dialect:
    """A client that names no version speaks 0.3. A patch number changes nothing."""
    for dialect in DIALECTS:
        if re.fullmatch(rf"{re.escape(dialect.version)}(\.[0-9]+)?", version.strip() or "0.3"):
            return dialect
    raise RpcError(Code.VERSION_NOT_SUPPORTED, f"A2A {version[:20]!r} is unknown; use 0.3 or 1.0")


def read_params(params: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(params, kind)
    except msgspec.ValidationError as error:
        cause = clipped(str(error), 200)
        raise RpcError(Code.INVALID_PARAMS, f"cannot read the params: {cause}") from None


def no_push() -> RpcError:
    return RpcError(
        Code.PUSH_NOTIFICATION_NOT_SUPPORTED,
        "this agent sends no push notifications; subscribe to the task, or ask for it again",
    )


class _OldFile(Wire, frozen=True):
    bytes: str | None = None
    uri: str | None = None
    name: str | None = None
    mime_type: str | None = None


class _OldPart(Wire, frozen=True):
    text: str | None = None
    file: _OldFile | None = None
    data: Any = UNSET


class _OldMessage(Wire, frozen=True):
    message_id: str
    role: Literal["user", "agent"]
    parts: list[_OldPart]
    context_id: str | None = None
    task_id: str | None = None


class _OldConfiguration(Wire, frozen=True):
    accepted_output_modes: Any = None
    history_length: Any = None
    blocking: bool | None = None
    push_notification_config: Any = None


class _OldSending(Wire, frozen=True):
    message: _OldMessage
    configuration: _OldConfiguration | None = None


def _old_sending(params: Any) -> Sending:
    old = read_params(params, _OldSending)
    wishes = old.configuration or _OldConfiguration()
    message = {
        "messageId": old.message.message_id,
        "role": f"ROLE_{old.message.role.upper()}",
        "parts": list(map(_new_part, old.message.parts)),
        "contextId": old.message.context_id,
        "taskId": old.message.task_id,
    }
    configuration = {
        "acceptedOutputModes": wishes.accepted_output_modes,
        "historyLength": wishes.history_length,
        "returnImmediately": wishes.blocking is False,
        "taskPushNotificationConfig": wishes.push_notification_config,
    }
    return read_params({"message": message, "configuration": configuration}, Sending)


def _new_part(old: _OldPart) -> dict[str, Any]:
    file = old.file or _OldFile()
    part = {"raw": file.bytes, "url": file.uri, "filename": file.name, "mediaType": file.mime_type}
    return part | {"text": old.text} | ({} if old.data is UNSET else {"data": old.data})


def _old(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_old, value))
    if isinstance(value, Part):
        return _old_part(value)
    if not isinstance(
        value, Task | Message | Artifact | TaskStatus | StatusUpdate | ArtifactUpdate
    ):
        return value
    names = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
    old = {name: _old(each) for name, each in names if each not in (None, ())}
    match value:
        case Message():
            old["role"] = value.role.removeprefix("ROLE_").lower()
        case TaskStatus():
            old["state"] = value.state.label
        case StatusUpdate():
            old["final"] = not value.status.state.is_active
    return old | ({"kind": _KINDS[type(value)]} if type(value) in _KINDS else {})


def _old_part(part: Part) -> dict[str, Any]:
    if part.text is not None:
        return {"kind": "text", "text": part.text}
    if part.data is not UNSET:
        is_object = isinstance(part.data, dict)  # the only data that 0.3 has
        return {"kind": "data", "data": part.data if is_object else {"value": part.data}}
    return {"kind": "file", "file": _OldFile(part.raw, part.url, part.filename, part.media_type)}


OLD = Dialect("0.3", {each.value[0]: each for each in Method}, _old_sending, _old, _old)
NEW = Dialect(
    "1.0",
    {each.value[1]: each for each in Method},
    lambda params: read_params(params, Sending),
    lambda task: task,
    lambda update: {_WRAPPERS[type(update)]: update},
)
DIALECTS = (NEW, OLD)
