import json

from tests.work.rigs import keep_profile


async def test_a_token_is_shown_once_listed_and_removed(sion, helper, scripted, sion_home):
    await keep_profile(helper, scripted())
    (secret,) = (await sion("agent profile token add Helper --approve")).lines
    second = json.loads((await sion("agent profile token add helper --json")).out)
    assert secret.startswith("sion_ch_")
    assert not second["approve"]
    assert secret[-64:] not in (sion_home / "profiles/helper/tokens.json").read_text()

    first, _ = (await sion("agent profile token list")).lines
    assert first.endswith("talks and approves")
    assert secret[-64:] not in first
    assert secret not in (await sion("agent profile token remove helper", secret, code=1)).err
    await sion("agent profile token remove helper", first.split()[1])
    (left,) = json.loads((await sion("agent profile token list helper --json")).out)
    assert left["id"] == second["id"]
    assert "no profile nobody" in (await sion("agent profile token add nobody", code=1)).err
