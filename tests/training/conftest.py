import pytest

from fastlin.solvers import dual
from fastlin.training import stopping


@pytest.fixture
def visits(monkeypatch):
    """The rows of each pass, as sets. A sample is 4,000 rows, so 16,000 count as very many."""
    found, sweep, solve = [], dual._sweep, dual.dual_pass

    def watched_sweep(*arguments):
        found.append(set())
        return sweep(*arguments)

    def watched_pass(problem, block, order, *arguments):
        found[-1] |= set(block.numbers[order].tolist())
        return solve(problem, block, order, *arguments)

    monkeypatch.setattr(stopping, "_SAMPLE", 4000)
    monkeypatch.setattr(dual, "_sweep", watched_sweep)
    monkeypatch.setattr(dual, "dual_pass", watched_pass)
    return found
