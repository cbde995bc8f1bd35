import shutil
import statistics

import pytest

from bench.ledgers import AGENTS, PAYEES, Ledger
from bench.report import Report, Row, saved_ratios
from bench.timing import Work
from sion._native import simd
from sion.ops.workload import Shape

REPORT = pytest.StashKey[Report]()


def pytest_addoption(parser):
    parser.addoption("--against", help="Compare the ratios with a saved run: its number, or last.")


def pytest_configure(config):
    run = config.getoption("--against", None)
    try:
        earlier = saved_ratios(config.rootpath / ".benchmarks", run) if run else {}
    except LookupError as error:
        raise pytest.UsageError(str(error)) from None
    config.stash[REPORT] = Report(earlier=earlier)


def pytest_sessionfinish(session):
    if session.config.stash[REPORT].regressions:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    report = config.stash[REPORT]
    terminalreporter.section(f"ratios to peers, SIMD path {simd.choose()}")
    for line in report.lines():
        terminalreporter.write_line(line)
    report.save(config.rootpath / ".benchmarks" / "ratios.json")


@pytest.fixture
def report(request):
    return request.config.stash[REPORT]


@pytest.fixture
def plots(request):
    return request.config.rootpath / ".benchmarks"


@pytest.fixture(scope="session")
def batches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batches")
    ledger = Ledger(folder, Shape(AGENTS, PAYEES))
    ledger.sign_enough(400_000)
    yield ledger
    shutil.rmtree(folder)


@pytest.fixture
def compare(benchmark, report):
    """Times a peer and us in turn, because machines drift, and records the median ratio."""

    def compare(name: str, ours: Work, peer: Work, rounds: int = 7) -> Row:
        peer_rates, answers = [], []

        def before_round():
            peer_rates.append(peer.rate())
            ours.prepare()

        benchmark.pedantic(
            lambda: answers.append(ours.run()),
            setup=before_round,
            teardown=lambda: ours.check(answers.pop()),
            rounds=rounds,
        )
        rates = [ours.count / seconds for seconds in benchmark.stats.stats.data]
        ratios = [rate / peer_rate for rate, peer_rate in zip(rates, peer_rates, strict=True)]
        row = report.rows[name] = Row(*map(statistics.median, (rates, peer_rates, ratios)))
        benchmark.extra_info.update(vars(row), row=name)
        return row

    return compare
