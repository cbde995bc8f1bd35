import pytest

from sion.channels import SendFailed
from sion.channels.messages import Attachment
from sion.chat.files import FILE_BYTES_MAX
from tests.agent.rigs import call


@pytest.fixture
async def workspace(desk, tmp_path):
    (folder := tmp_path / "workspace").mkdir()
    await desk.hire(workspace=str(folder))
    desk.time.jumps, desk.service.files["a"] = True, b"text"
    return folder


async def test_a_file_that_fails_costs_only_itself(desk, workspace):
    desk.service.faults["download"] = [SendFailed("404", final=True), SendFailed("502")]
    files = (
        Attachment("huge", "a", FILE_BYTES_MAX + 1),
        Attachment("`@all`\n", "a"),
        Attachment("a.txt", "a"),
    )
    desk.say("m1", attachments=files)
    assert (await desk.once())[0].split("\n\n") == [
        "I could not take `huge`: it is larger than 25 MiB.",
        "I could not take `'@all'`: 404.",
        "Heard m1",
    ]
    assert [path.read_bytes() for path in workspace.rglob("*a.txt")] == [b"text"]


async def test_a_message_that_was_only_a_failed_file_starts_no_run(desk, workspace):
    desk.service.faults["download"] = [SendFailed("502")] * 3
    desk.say("", attachments=(Attachment("a.txt", "a"),))
    assert (await desk.once(), desk.model.prompts) == (["I could not take `a.txt`: 502."], [])


async def test_a_turn_takes_ten_files(desk, workspace):
    for start in (0, 6):
        desk.say("", attachments=tuple(Attachment(f"{start + n}.txt", "a") for n in range(6)))
    assert (await desk.once())[0].startswith("I take 10 files at a time; send again from `10.txt`")
    assert len(list(workspace.rglob("*.txt"))) == 10


async def test_shared_files_follow_the_reply_unless_they_are_too_large(desk, workspace):
    (workspace / "large.bin").write_bytes(bytes(101))
    (workspace / "small.bin").write_bytes(bytes(100))
    desk.model.steps = [call("share_file", path=name) for name in ("large.bin", "small.bin")]
    desk.say("m1")
    refusal = "I could not send `large.bin`: Telegram takes at most 100 bytes."
    assert await desk.once() == ["Heard m1", "small.bin", refusal]
    assert desk.service.posted[1].file == bytes(100)
