import pytest

from sion.client import USD, SionError
from sion.storage.limits import Limits, fee_money, parse_size
from tests.storage.rigs import some_data, stored, terms_for


@pytest.mark.parametrize(
    ("met", "passed", "flag"),
    [
        (Limits(size_bytes=20_000), Limits(size_bytes=16_384), "--max-size"),
        (Limits(price_min=USD // 2), Limits(price_min=USD // 2 + 1), "--min-price"),
        (Limits(collateral_max=3 * USD), Limits(collateral_max=3 * USD - 1), "--max-collateral"),
        (Limits(duration_pulses=96), Limits(duration_pulses=95), "--max-duration"),
    ],
)
def test_each_limit_has_its_edge(met, passed, flag):
    assert met.objection(terms_for(some_data())) is None
    assert flag in passed.objection(terms_for(some_data()))


async def test_the_fees_reckoned_with_cover_the_real_ones(desk, client):
    data = some_data(64 * 4096)
    deal = await stored(desk, data, challenges=16, rounds=1)
    await client.advance(8)
    value = (await client.deal(deal)).value
    fee = (await desk.prove({deal: value})).results[deal].outcome.fee
    assert fee + 2 * 1100 <= fee_money(value.terms) < 2 * fee
    assert "its fees" in Limits().objection(terms_for(data, challenges=16, price=fee))


def test_sizes_as_people_write_them():
    sizes = ["4096", " 500MB ", "1.5 GiB", "2k", "1b"]
    assert list(map(parse_size, sizes)) == [4096, 500_000_000, 3 << 29, 2000, 1]
    for text in ("", "-1", "1,5G", "big", "1iB"):
        with pytest.raises(SionError, match="not a size"):
            parse_size(text)
