import json

from sion.memory.account import load_account
from tests.commands import invoke
from tests.memory.rigs import bytes_under


def token_in(printed):
    return printed.lines[1].removeprefix("token ")


def test_a_member_from_joining_to_leaving(sion_home):
    title, nobody = invoke("account show").lines
    assert nobody.startswith("no members")
    first = token_in(invoke("account add ' Dana' --identity GitHub:@Dana"))
    assert load_account().holder_of(first).identities == ("github:dana",)
    invoke("account link DANA telegram:4711 slack:U042")
    assert invoke("account unlink dana slack:u042").out.endswith("github:dana, telegram:4711\n")

    second = token_in(invoke("account token dana"))
    assert load_account().holder_of(first) is None
    assert load_account().holder_of(second).name == "dana"
    assert second.encode() not in bytes_under(sion_home)
    assert json.loads(invoke("account show --json").out) == {
        "id": title.removeprefix("account "),
        "members": [{"name": "dana", "identities": ["github:dana", "telegram:4711"]}],
    }
    invoke("account remove dana")
    assert invoke("account show").lines == [title, nobody]


def test_a_refused_change_leaves_the_account_as_it_was():
    invoke("account add dana --identity github:dana")
    before = load_account()
    for command, cause in (
        ("add Dana", "is a member"),
        ("add erik --identity github:DANA", "is dana's"),
        ("add 'erik the red'", "cannot name a member"),
        ("link dana erik", "is no identity"),
        ("unlink dana github:dana github:erik", "github:erik is not dana's"),
        ("token erik", "no member 'erik'"),
        ("remove erik", "no member 'erik'"),
    ):
        refused = invoke(f"account {command}", code=1)
        assert (cause in refused.err, refused.out, load_account()) == (True, "", before)
