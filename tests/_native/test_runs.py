from random import Random

import pytest

from sion._native.runs import DamagedRun, Merge, Run, RunSet, sorted_run


def image_of(runs, width, *, filtered=False, chunk=50):
    merge = Merge(runs, width, filtered, checksummed=True)
    return b"".join(iter(lambda: merge.read(chunk), b"")) + merge.tail()


def digest_records(random, count):
    return {random.randbytes(32): random.getrandbits(64) for _ in range(count)}


def digest_image(plain):
    records = b"".join(digest + position.to_bytes(8) for digest, position in plain.items())
    return image_of([sorted_run(records, 40)], 40, filtered=True)


@pytest.mark.parametrize("width", [16, 40, 256])
@pytest.mark.parametrize("chunk", [1, 64, 10_000])
def test_sorting_and_merging_agree_with_sorted(width, chunk):
    random = Random(width)
    heads = [bytes(8), b"\xff" * 8, *(random.randbytes(8) for _ in range(40))]
    groups = [
        [random.choice(heads) + random.randbytes(width - 8) for _ in range(count)]
        for count in (0, 1, 63, 64, 65, 300)
    ]
    groups.append(groups[-1][:9])
    image = image_of([sorted_run(b"".join(each), width) for each in groups], width, chunk=chunk)
    expected = sorted(record for each in groups for record in each)
    assert image.startswith(b"".join(expected))
    assert len(Run(image)) == len(expected)
    assert image_of([Run(image)], width) == image


def test_finding_digests_agrees_with_a_dict():
    random = Random(1)
    parts = [digest_records(random, count) for count in (0, 1, 64, 257, 1000)]
    parts.append({bytes(32): 0, b"\xff" * 32: 2**64 - 1})
    runs = RunSet(Run(digest_image(each)) for each in parts)
    for plain in parts:
        for digest, position in plain.items():
            assert runs.position_of(digest) == position
            # This one passes the filter.
            assert runs.position_of(digest[:31] + bytes([digest[31] ^ 1])) is None
    assert all(runs.position_of(random.randbytes(32)) is None for _ in range(1000))


def test_listing_positions_agrees_with_a_filter():
    random = Random(2)
    prefixes = [bytes(8), b"\xff" * 8, b"middling"]
    records = [(random.choice(prefixes), number // 2) for number in range(900)]
    runs = RunSet(
        sorted_run(b"".join(prefix + at.to_bytes(8) for prefix, at in part), 16)
        for part in (records[:600], [], records[600:])
    )
    for _ in range(300):
        prefix = random.choice([*prefixes, b"stranger"])
        start, limit = random.randrange(460), random.choice([0, 1, 7, 1000])
        expected = sorted({at for each, at in records if each == prefix and at >= start})
        assert runs.positions(prefix, start, limit) == expected[:limit]


def test_damage_at_any_byte_is_noticed_before_it_changes_an_answer():
    plain = digest_records(Random(3), 130)
    image = digest_image(plain)

    def read_all(damaged):
        runs = RunSet([Run(damaged, "the file")])
        for digest, position in plain.items():
            assert runs.position_of(digest) == position

    for at in range(len(image)):
        with pytest.raises(DamagedRun, match="the file is damaged"):
            read_all(image[:at] + bytes([image[at] ^ 1 << at % 8]) + image[at + 1 :])


def test_a_run_cut_at_either_end_does_not_open():
    image = digest_image(digest_records(Random(4), 5))
    for lost in range(1, len(image) + 1):
        for cut in (image[:-lost], image[lost:]):
            with pytest.raises(DamagedRun):
                Run(cut)


def test_wrong_sizes_are_refused():
    for records, width in ((bytes(17), 16), (bytes(8), 8), (bytes(20), 20), (b"", 0)):
        with pytest.raises(ValueError, match="records must be whole"):
            sorted_run(records, width)
    with pytest.raises(ValueError, match="different widths"):
        Merge([sorted_run(bytes(16), 16)], 40, False)
    with pytest.raises(ValueError, match="expected 32 bytes"):
        RunSet([]).position_of(bytes(31))
