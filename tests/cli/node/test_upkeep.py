import json
import shutil

from sion.node.devnet import serve_devnet
from tests.commands import ids_in, invoke
from tests.ops.upkeep.rig import Node, flip


async def test_a_running_devnet_is_backed_up_checked_and_restored(sion, tmp_path, sion_home):
    folder, backup = tmp_path / "chain", tmp_path / "my backup"
    await sion("send alice bob 1")
    made = await sion("node backup --data-dir", folder, backup)
    chain, header = ids_in(
        made, "chain   <64>", "height  1", "header  <64>", "backup  …", "bytes   <n>"
    )
    assert "validators.seed" in made.err
    await sion("send alice bob 2")
    ids_in(
        await sion("node check --data-dir", folder),
        f"chain         {chain}",
        "height        2",
        "header        <64>",
        "blocks        3, of which 3 were run again",
        "transactions  2",
        "objects       <n>",
        "state root    <64>",
        "supply        900000300000 USD, as at genesis",
        f"{folder} is sound",
    )
    assert (
        "in use by process" in (await sion("node restore --data-dir", folder, backup, code=1)).err
    )

    assert "sion verify --forget" in (await sion("node restore", backup)).err
    assert json.loads((await sion("node check --replay --json")).out)["header"] == header
    async with serve_devnet(sion_home / "chain") as restored:
        assert "100001" in (await sion("balance bob --node", restored.url)).out.replace(",", "")
        await sion("send alice bob 3 --node", restored.url)
    assert "--lose-newer-blocks" in (await sion("node restore", backup, code=1)).err
    done = json.loads((await sion("node restore --lose-newer-blocks --json", backup)).out)
    kept = json.loads((await sion("node check --json", done["replaced"])).out)
    assert (done["height"], kept["height"]) == (1, 2)


def test_a_validators_folder_is_the_default_and_needs_its_keys_back(tmp_path, sion_home):
    node = Node(sion_home / "node", solo=False)
    head = node.leave_a_tail()
    made = invoke("node backup --json", tmp_path / "backup")
    assert json.loads(made.out)["header"] == head.digest.hex()
    assert "no keys" in made.err
    flip(node.data.log, 500)
    assert invoke("node check", code=1).err.startswith(f"error: {node.data.log} is damaged at")
    shutil.rmtree(node.data.path)
    restored = invoke("node restore", tmp_path / "backup")
    assert f"put your own copy back as {node.data.node.keys}" in restored.err
    assert "once" in invoke("node check here --data-dir there", code=2).err
