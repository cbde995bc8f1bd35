"""The errors of JSON-RPC and of A2A."""

from enum import IntEnum

from sion.errors import SionError


class Code(IntEnum):
    """A2A's own are named by the reasons that 1.0 gives for them."""

    TASK_NOT_FOUND = -32001
    TASK_NOT_CANCELABLE = -32002
    PUSH_NOTIFICATION_NOT_SUPPORTED = -32003
    UNSUPPORTED_OPERATION = -32004
    CONTENT_TYPE_NOT_SUPPORTED = -32005
    VERSION_NOT_SUPPORTED = -32009
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    PARSE_ERROR = -32700


class RpcError(SionError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code
