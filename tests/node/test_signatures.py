from sion.api import SignaturesAnswer
from sion.node.signatures import SignatureWindow


def block(height):
    return SignaturesAnswer([bytes([height]) * 1000], {0: b"signature"})


def kept(window):
    return [height for height in range(20) if window.get(height) == block(height)]


def test_the_window_is_bounded_across_restarts(tmp_path):
    window = SignatureWindow(tmp_path, 0, bytes_max=3500)
    for height in range(1, 6):
        window.add(height, block(height))
    assert kept(window) == [3, 4, 5]
    window = SignatureWindow(tmp_path, 5, bytes_max=3500)
    window.add(6, block(6))
    assert kept(window) == [4, 5, 6]


def test_what_a_power_cut_leaves_counts_as_not_kept(tmp_path):
    window = SignatureWindow(tmp_path, 0)
    for height in (1, 2, 3):
        window.add(height, block(height))
    (tmp_path / "2").write_bytes((tmp_path / "2").read_bytes()[:100])
    assert kept(SignatureWindow(tmp_path, height=2)) == [1]
