import shutil

import pytest

from sion.agent.vault import Vault
from sion.errors import SionError
from sion.profiles.store import Profiles
from sion.profiles.tokens import add_token, remove_token
from sion.server.access import machine_token
from tests.server.served import MACHINE, token_of


async def test_what_each_kind_of_token_reaches(dana):
    talker = token_of("helper")
    for token, talking, memory in ((MACHINE, 200, 200), (talker, 200, 401), (dana.token, 401, 200)):
        await dana.say("/help", status=talking, token=token)
        await dana("GET /v1/models", status=talking, token=token)
        await dana("GET todos", status=memory, token=token)
    for wrong in ("", MACHINE[:-1], talker[:-1], f"sion_ch_{'a' * 99}_{'0' * 64}"):
        await dana.say("/help", status=401, token=wrong)
    added = await dana("POST objectives", {"text": "Ship"}, 201, token=MACHINE)
    assert added["updated_by"] == "token:machine"


async def test_a_profiles_token_learns_nothing_of_another(served, scripted):
    served.keep(scripted({"say": "Private."}), "other")
    theirs = (await served.say("Hi", to="other"))["session"]
    served.token = token_of("helper")
    own = (await served.say("Hi"))["session"]
    assert (await served(f"GET /v1/sessions/{own}"))["said"] == "Hello."
    assert (
        len({await served.say("Hi", to=to, status=401) for to in ("other", "nobody", "a.b")}) == 1
    )
    sessions = (theirs, theirs[:4], own[:4], "0" * 16)
    assert len({await served(f"GET /v1/sessions/{x}", status=401) for x in sessions}) == 1
    assert [each["id"] for each in (await served("GET /v1/models"))["data"]] == ["helper"]
    await served("GET /v1/models/other", status=401)
    chat = {"model": "other", "messages": [{"role": "user", "content": "Hi"}]}
    await served("POST /v1/chat/completions", chat, 401)
    await served(f"GET /v1/sessions/{'0' * 16}", status=404, token=MACHINE)


async def test_only_a_token_that_approves_reads_a_confidential_session(served, scripted):
    served.keep(scripted({"say": "heron"}), confidential=True)
    answer = await served.say("Hi", token=(talker := token_of("helper")))
    assert "heron" not in str(answer)
    await served(line := f"GET /v1/sessions/{answer['session']}", status=403, token=talker)
    assert (await served(line, token=token_of("helper", may_decide=True)))["said"] == "heron"


async def test_a_token_stops_when_it_or_its_profile_is_removed(served, scripted):
    (first, withdrawn), kept = add_token("helper", False, 0), token_of("helper")
    await served("GET /v1/models", token=withdrawn)
    remove_token("helper", first.id)
    await served("GET /v1/models", status=401, token=withdrawn)
    await served("GET /v1/models", token=kept)

    shutil.copytree(Profiles().folder_of("helper"), Profiles().folder_of("copy"))
    await served("GET /v1/models", status=401, token=kept.replace("helper", "copy"))
    Profiles().remove("helper")
    served.keep(scripted())
    await served("GET /v1/models", status=401, token=kept)


def test_the_machines_token_is_long_and_may_be_stored(monkeypatch):
    monkeypatch.delenv("SION_AGENT_TOKEN", raising=False)
    assert machine_token() is None
    Vault("credential").put("SION_AGENT_TOKEN", "s" * 16)
    assert machine_token() == "s" * 16
    monkeypatch.setenv("SION_AGENT_TOKEN", "hunter2-hunter2")
    with pytest.raises(SionError, match="16 or more") as raised:
        machine_token()
    assert "hunter2" not in str(raised.value)
