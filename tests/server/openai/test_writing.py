import pytest

from sion.agent.events import Noticed
from sion.chat.exchange import Outcome
from sion.server.openai.shapes import ChatRequest
from sion.server.openai.writing import Writer
from sion.server.streams import EventStream

EVENT = Noticed("anything")


@pytest.mark.parametrize(
    ("steps", "said", "given"),
    [
        (["\nIt is ", "so.\n", EVENT], "It is so.", "It is so.\n"),
        (["I look.", EVENT, "Found.", EVENT], "Found.", "I look.\n\nFound."),
        (["I pay.\n", EVENT], "I pay.\n\nApprove?", "I pay.\n\nApprove?"),
        (["Half", EVENT], "The model failed.", "Half\n\nThe model failed."),
        ([], "A command's.", "A command's."),
    ],
)
def test_a_stream_ends_with_the_answer_and_says_nothing_twice(steps, said, given):
    writer = Writer(ChatRequest("helper", []), "helper", EventStream())
    for step in steps:
        (writer.follower.on_event if step is EVENT else writer.follower.on_text)(step)
    assert writer.conclude(Outcome("5e55", said)) == given
