from tests.commands import invoke
from tests.limits.registry import bounded_options


def test_a_number_just_past_an_options_range_is_refused():
    options = [(path, each) for path, each in bounded_options() if each.opts[0].startswith("-")]
    assert len(options) > 20
    for path, option in options:
        past = option.type.max + 1
        said = invoke(" ".join(path), option.opts[0], past, code=2).err
        assert "is not in the range" in said, path
