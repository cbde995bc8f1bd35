"""Bundles and skills. An input is a bundle, or else its paths and contents in turn."""

from contextlib import suppress
from pathlib import PurePosixPath

from sion._native import merkle, simd
from sion.crypto.bundle import LEAF_BYTES, MAGIC, bundle_root, decode_bundle, encode_bundle
from sion.errors import SionError
from sion.skills.bundles import Bundle
from targets import CUT, tight
from tests.ledger.model.ids import merkle_root
from tools.sanitize import ROOT

SKILLS = (
    b"---\nname: a\ndescription: >\n  Does it.\nallowed-tools: Bash(git add:*) Read\nmetadata:\n"
    b'  sion-network: "*.example.org [::1]:80"\n  sion-secrets: [KEY]\n  sion-timeout: "45"\n---\n',
    b"\xef\xbb\xbf---\r\nName: &x A b\r\ndescription: it: is\r\nmetadata:\r\n\tx: *x\r\n---\r\n",
    "---\nname: é\ndescription: 'x'\ncompatibility: {a: [b]}\n---\nText".encode("utf-16"),
)
PATHS = simd.supported()


def prepare(random):
    seeds = []
    for skill in (*SKILLS, *(path.read_bytes() for path in ROOT.glob("examples/**/SKILL.md"))):
        files = {"SKILL.md": skill, "scripts/a.sh": b"#!/bin/sh", "scripts/b/c": b""}
        seeds += encode_bundle(files), b"SKILL.md" + CUT + skill
        seeds.append(CUT.join(part for path in files for part in (path.encode(), files[path])))
    return None, [*seeds, encode_bundle({"large": random.randbytes(3 * LEAF_BYTES)})]


def check(_, data):
    if not data.startswith(MAGIC):
        parts = data.split(CUT)
        paths = (path.decode("latin-1") for path in parts[::2])
        with suppress(SionError):
            data = encode_bundle(dict(zip(paths, parts[1::2], strict=False)))
    data = tight(data)
    root = merkle_root([data[at : at + LEAF_BYTES] for at in range(0, len(data), LEAF_BYTES)])
    for path in PATHS:
        merkle.use_path(path)
        assert bundle_root(data) == root, path
    with suppress(SionError):
        files = decode_bundle(data)
        assert encode_bundle(files) == data
        assert len({path.lower() for path in files}) == len(files)
        for path in map(PurePosixPath, files):
            assert not path.is_absolute()
            assert ".." not in path.parts
        assert Bundle.decode(data).root == root
