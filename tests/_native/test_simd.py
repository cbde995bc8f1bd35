import os
import subprocess
import sys

import pytest

from sion._native import simd
from sion.errors import SionError


@pytest.fixture(autouse=True)
def no_forced_path(monkeypatch):
    monkeypatch.delenv("SION_SIMD", raising=False)


def test_every_cpu_runs_the_portable_and_emulated_paths():
    assert {"portable", "avx512-emulated"} <= set(simd.supported()) <= set(simd.PATHS)


def test_the_default_is_the_fastest_real_path():
    fastest_first = ["avx512", "sha-ni", "avx2", "portable"]
    assert simd.choose() == next(path for path in fastest_first if path in simd.supported())


def test_the_environment_forces_a_path(monkeypatch, simd_path):
    monkeypatch.setenv("SION_SIMD", f" {simd_path.upper()}\r\n")
    assert simd.choose() == simd_path
    assert simd.PATHS[simd.number()] == simd_path


def test_a_blank_setting_counts_as_none(monkeypatch):
    default = simd.choose()
    monkeypatch.setenv("SION_SIMD", " ")
    assert simd.choose() == default


def test_a_name_wins_over_the_environment(monkeypatch):
    monkeypatch.setenv("SION_SIMD", "avx512-emulated")
    assert simd.choose("portable") == "portable"


def test_an_unknown_path_is_refused_with_the_choices():
    with pytest.raises(SionError, match=r"'mmx' does not exist.*portable"):
        simd.choose("mmx")


def test_a_path_that_the_cpu_lacks_is_refused(monkeypatch):
    monkeypatch.setattr(simd, "supported", lambda: ["portable"])
    with pytest.raises(SionError, match="'avx512' needs instructions that this CPU lacks"):
        simd.number("avx512")


def test_kernels_read_the_setting_at_import():
    result = subprocess.run(
        [sys.executable, "-c", "import sion._native.merkle"],
        env=os.environ | {"SION_SIMD": "mmx"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "unset SION_SIMD" in result.stderr
