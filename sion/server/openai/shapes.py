"""The JSON of OpenAI's chat API, as far as it is served."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from sion.server.refusals import Refused

MESSAGES_MAX = 10_000

_KINDS_AND_CODES = {
    401: ("authentication_error", "invalid_api_key"),
    403: ("permission_error", None),
    429: ("rate_limit_error", "rate_limit_exceeded"),
}


class ImageUrl(Struct):
    url: str


class PartFile(Struct):
    filename: str = "file"
    file_data: str = ""


class PartAudio(Struct):
    data: str
    format: str


class ContentPart(Struct):
    type: Literal["text", "refusal", "image_url", "file", "input_audio"]
    text: str = ""
    image_url: ImageUrl | None = None
    file: PartFile | None = None
    input_audio: PartAudio | None = None


class ChatMessage(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text).strip()
        return (self.content or "").strip()


class StreamOptions(Struct):
    include_usage: bool | None = None


class ResponseFormat(Struct):
    type: str


class ChatRequest(Struct):
    """Other fields, such as `temperature` and `tools`, are ignored: the profile decides those."""

    model: str
    messages: Annotated[list[ChatMessage], Meta(min_length=1, max_length=MESSAGES_MAX)]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: Any = None
    n: int | None = None
    logprobs: bool | None = None
    modalities: list[str] | None = None
    response_format: ResponseFormat | None = None
    tool_choice: Any = None
    function_call: Any = None


class TokenUsage(Struct):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Said(Struct):
    role: Literal["assistant"]
    content: str


class Choice(Struct):
    index: int
    message: Said
    finish_reason: Literal["stop", "length"]


class Completion(Struct, tag_field="object", tag="chat.completion"):
    id: str
    created: int
    model: str
    choices: list[Choice]
    usage: TokenUsage


class ChunkChoice(Struct):
    index: int
    delta: dict[str, str]
    finish_reason: str | None


class Chunk(Struct, tag_field="object", tag="chat.completion.chunk"):
    id: str
    created: int
    model: str
    choices: list[ChunkChoice]
    usage: TokenUsage | UnsetType = UNSET


class Model(Struct, tag_field="object", tag="model"):
    id: str
    created: int
    owned_by: str


class ModelList(Struct, tag_field="object", tag="list"):
    data: list[Model]


class ErrorDetail(Struct):
    message: str
    type: str
    param: str | None
    code: str | None


class OpenAiProblem(Struct):
    error: ErrorDetail

    @classmethod
    def of(cls, refused: Refused) -> "OpenAiProblem":
        general = "server_error" if refused.status >= 500 else "invalid_request_error"
        kind, code = _KINDS_AND_CODES.get(refused.status, (general, None))
        return cls(ErrorDetail(str(refused), kind, None, code))
