import json

from sion.agent import runtime
from sion.agent.messages import Reply, Usage
from tests.agent.rigs import Replies, call


async def test_notes_are_committed_with_their_marker(sion, scripted, client):
    log = (await sion("memory open alice")).id_of("log")
    await sion(f"memory remember alice {log} session-1 outcome 'wanted tea' --kind episode")
    note = {"kind": "fact", "subject": "ann", "relation": "likes", "value": "tea", "why": "said"}
    model = scripted(*(call("memory_note", **note, sources=[name]) for name in ("e1", "e2")))
    command = f"memory consolidate alice {log} --model {model}"
    await sion("agent kill-switch on")
    assert "kill switch" in (await sion(command, code=1)).err
    await sion("agent kill-switch off")
    assert (await sion(command)).lines[:3] == [
        "1 fact (700‰ sure; from 0): ann | likes | tea",
        "not kept: no episode 'e2' was shown",
        "consolidated 1 episode: 1 note kept, 1 rejected",
    ]
    assert (await client.log(log)).value.size == 3
    assert (await sion(command)).lines == ["no new episodes"]
    await sion(f"memory commit alice {log} --seal")
    assert "is sealed" in (await sion(command, code=1)).err


async def test_its_calls_are_on_the_agents_bill_and_within_its_budget(sion, helper, monkeypatch):
    class Model(Replies):
        async def close(self):
            pass

    model = Model(Reply("Nothing.", usage=Usage(1000, 100)))
    monkeypatch.setattr(runtime, "open_model", lambda _: model)
    log = (await sion("memory open helper")).id_of("log")
    await sion(f"memory remember helper {log} session-1 outcome done --kind episode")
    command = f"memory consolidate helper {log} --model made-up:model --model-price 1,10"
    await sion("agent model-budget helper 0.001/day")
    assert "budget" in (await sion(command, code=1)).err
    await sion("agent model-budget helper 5/day")
    await sion(command)
    (group,) = json.loads((await sion("agent usage --json --by purpose")).out)["groups"]
    assert (group["purpose"], group["cost"], len(model.prompts)) == ("consolidation", 2000, 1)
