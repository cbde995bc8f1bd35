from random import Random

import pytest

from sion.ledger.money import AMOUNT_MAX, BadAmount, format_usd, parse_usd


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("0", 0),
        ("12.5", 12_500_000),
        (" $12.50\r\n", 12_500_000),
        ("12.5 usd", 12_500_000),
        (".5", 500_000),
        ("5.", 5_000_000),
        ("0.000001", 1),
        ("1.000000000", 1_000_000),
        ("999999999999.999999", AMOUNT_MAX - 1),
        ("1000000000000", AMOUNT_MAX),
    ],
)
def test_amounts_as_people_write_them(text, amount):
    assert parse_usd(text) == amount


@pytest.mark.parametrize(
    ("cause", "texts"),
    [
        ("is negative", ["-1", "−1", "-$1", "$-1", "- .5"]),
        ("is too large", ["1000000000000.000001", "9" * 200]),
        ("is too precise", ["0.0000001", "1.1234567"]),
        ("is ambiguous", ["1,500", "1,5", "$1,500.00", "1.500,00"]),
        ("is not an amount", ["", ".", "1e3", "nan", "1_000", "1 500", "1.2.3", "١٢", "9" * 9999]),
    ],
)
def test_a_bad_amount_names_its_cause_briefly(cause, texts):
    for text in texts:
        with pytest.raises(BadAmount, match=cause) as raised:
            parse_usd(text)
        assert len(str(raised.value)) < 200


def test_amounts_print_short_and_exact():
    assert [format_usd(each) for each in (0, 1, 1100, 10**8)] == ["0", "0.000001", "0.0011", "100"]
    random = Random(1)
    for _ in range(1000):
        amount = random.randrange(10**9) * 10 ** random.randrange(10)
        assert parse_usd(format_usd(amount)) == amount
