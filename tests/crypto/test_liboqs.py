import ctypes.util
import subprocess
import sys

import pytest

from sion._native import simd
from sion.crypto import BatchVerifier, liboqs
from sion.errors import SionError
from tests.vectors import load_vectors

needs_liboqs = pytest.mark.skipif(not liboqs.is_installed(), reason="liboqs is not installed")


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    """An empty install path, on a system without liboqs, where `import oqs` is ours to write."""
    monkeypatch.setattr(ctypes.util, "find_library", lambda name: None)
    monkeypatch.setenv("OQS_INSTALL_PATH", str(tmp_path / "_oqs"))
    (tmp_path / "oqs.py").write_text("raise SystemExit('this would have downloaded liboqs')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "oqs", None)  # so that the real one, or none, is put back
    del sys.modules["oqs"]
    return tmp_path / "_oqs"


def install(prefix, folder="lib"):
    """Any shared library will do for the probe."""
    (prefix / folder).mkdir(parents=True)
    library = prefix / folder / ("liboqs.dylib" if sys.platform == "darwin" else "liboqs.so")
    library.symlink_to(simd.__file__)
    return library


@pytest.mark.parametrize("options", [{"backend": "liboqs"}, {"cross_check": True}])
def test_its_absence_says_how_to_install_it(prefix, options, capfd):
    with pytest.raises(SionError, match=r"not found.*cmake.*OQS_INSTALL_PATH"):
        BatchVerifier(**options)
    assert capfd.readouterr() == ("", "")
    assert not prefix.exists()


@pytest.mark.parametrize("folder", ["lib", "lib64"])
def test_the_probe_looks_under_the_install_path_or_else_home(prefix, folder, monkeypatch):
    install(prefix, folder)
    assert liboqs.is_installed()
    monkeypatch.setenv("HOME", str(prefix.parent))
    monkeypatch.setenv("OQS_INSTALL_PATH", str(prefix / "elsewhere"))
    assert not liboqs.is_installed()
    monkeypatch.delenv("OQS_INSTALL_PATH")
    assert liboqs.is_installed()


def test_the_probe_finds_the_systems_library(prefix, monkeypatch):
    monkeypatch.setattr(ctypes.util, "find_library", {"oqs": simd.__file__}.get)
    assert liboqs.is_installed()


def test_a_library_that_does_not_load_is_absent(prefix):
    library = install(prefix)
    library.unlink()
    library.write_text("not a library")
    assert not liboqs.is_installed()


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("raise ModuleNotFoundError('oqs')", "pip install liboqs-python"),
        ("raise AttributeError('undefined symbol: OQS_init')", "too old.*OQS_init"),
        (
            "get_enabled_sig_mechanisms = tuple; oqs_version = lambda: '0.14.0'",
            "0.14.0 was built without ML-DSA-44",
        ),
    ],
)
def test_an_unfit_installation_is_explained(prefix, module, message):
    install(prefix)
    (prefix.parent / "oqs.py").write_text(module)
    with pytest.raises(SionError, match=message):
        BatchVerifier(backend="liboqs")


@needs_liboqs
def test_loading_it_prints_nothing():
    program = "from sion.crypto import BatchVerifier; BatchVerifier(cross_check=True)"
    assert subprocess.check_output([sys.executable, "-c", program]) == b""


@needs_liboqs
@pytest.mark.parametrize("scheme", ["ML-DSA-44", "SLH-DSA-SHA2-128f"])
def test_it_agrees_with_our_kernels_on_the_acvp_signatures_and_altered_ones(scheme):
    groups = load_vectors(f"acvp/{scheme}-sigGen.json")["testGroups"]
    fields = ("pk", "message", "context", "signature")
    verifier = BatchVerifier(cross_check=True)
    for test in (test for group in groups for test in group["tests"]):
        items = [tuple(bytes.fromhex(test[field]) for field in fields)]
        for number, part in enumerate(items[0]):
            altered = part[:-1] + bytes([part[-1] ^ 1]) if part else b"\0"
            items.append((*items[0][:number], altered, *items[0][number + 1 :]))
        assert verifier.verify(scheme, items) == [True, False, False, False, False]
