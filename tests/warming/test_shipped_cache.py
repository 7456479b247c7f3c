"""A cache that was made on one machine, and is found on another."""

import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")

# No CPU since AMD's of 2015 can run code with these instructions.
ON_ANOTHER_CPU = """
from llvmlite import binding
binding.get_host_cpu_name = lambda: {name}
binding.get_host_cpu_features = lambda: binding.FeatureMap(avx=True, fma4=True, xop=True)
"""
READ_ONLY = """
import tempfile
def refuse(**options): raise PermissionError
tempfile.TemporaryFile = refuse
"""
COMPILE = """
import numpy as np
from numba import typeof
from fastlin.kernels.sparse import dot
pair = np.arange(99.0), np.ones(99)
dot.compile(tuple(map(typeof, pair)))
print("hit" if dot.stats.cache_hits else "miss")
"""
RUN = "assert dot(*pair) == 4851"
PORTABLE = {"NUMBA_CPU_NAME": "x86-64-v2", "NUMBA_CPU_FEATURES": ""}


@pytest.fixture
def python(tmp_path):
    def run(*steps, **settings):
        plain = {name: value for name, value in os.environ.items() if "NUMBA_" not in name}
        settings |= plain | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", "\n".join(steps)]
        return subprocess.check_output(command, env=settings, text=True).strip()

    return run


@pytest.mark.parametrize("name", ["'bdver2'", "real_name"])
def test_code_for_another_cpu_is_never_run_and_is_kept(python, tmp_path, name):
    real_name = "import llvmlite.binding; real_name = llvmlite.binding.get_host_cpu_name()"
    python(real_name, ON_ANOTHER_CPU.format(name=name), COMPILE)
    [foreign] = tmp_path.rglob("*.kernel")
    assert python(COMPILE, RUN) == "miss"
    assert len(set(tmp_path.rglob("*.kernel")) - {foreign}) == 1
    assert foreign.exists()


def test_a_named_target_serves_other_cpus_from_a_read_only_folder(python):
    assert python(ON_ANOTHER_CPU.format(name="'bdver2'"), COMPILE, **PORTABLE) == "miss"
    assert python(READ_ONLY, COMPILE, RUN, **PORTABLE) == "hit"


def test_the_command_refuses_to_work_for_nothing(python, capfd):
    warm_up = "import sys; from fastlin.cli import main; sys.argv[1:] = ['warm-up']; main()"
    with pytest.raises(subprocess.CalledProcessError):
        python(READ_ONLY, warm_up)
    assert "set NUMBA_CACHE_DIR" in capfd.readouterr().err
