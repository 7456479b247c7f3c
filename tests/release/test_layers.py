import re

from corpora import ROOT

LAYERS = """kernels io dataset features model solvers evaluation training cluster estimators
compat cli""".split()


def test_imports_point_one_way():
    backward = [
        (path.name, other)
        for rank, layer in enumerate(LAYERS)
        for path in (ROOT / "fastlin" / layer).glob("*.py")
        for other in re.findall(r"(?:from|import) fastlin\.(\w+)", path.read_text())
        if other in LAYERS[rank + 1 :]
    ]
    assert backward == []
