"""An input is a lane, a key or a genuine one's number, a context, a message and a signature."""

from targets import CUT, fields, number


def seeds_of(genuine):
    return [
        CUT.join((bytes([lane]), key if whole else bytes([at]), context, message, signature))
        for at, (key, message, context, signature) in enumerate(genuine)
        for lane, whole in ((0, False), (at + 1, False), (0, True))
    ]


def compare(genuine, data, lanes, paths, peer):
    """Every path must give the peer's verdict, and still accept the genuine ones beside it."""
    lane, key, context, message, signature = fields(data, 5)
    if len(key) == 1:
        key = genuine[key[0] % len(genuine)][0]
    item = key, message, context, signature
    before = [genuine[at % len(genuine)] for at in range(number(lane) % lanes)]
    expected = [True] * len(before) + [peer(*item)]
    for path, verify_many in paths.items():
        assert verify_many([*before, item]) == expected, path
