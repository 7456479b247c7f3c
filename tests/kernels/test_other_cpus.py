"""The instructions that older CPUs use, on any CPU that has them too."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding

AVX2 = ["avx2", "bmi", "bmi2", "fma", "lzcnt", "popcnt"]
CPUS = {"haswell": AVX2, "skylake-avx512": [*AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl"]}


@pytest.mark.parametrize("cpu", CPUS)
def test_hashes_are_the_same(cpu):
    if not all(map(binding.get_host_cpu_features().get, CPUS[cpu])):
        pytest.skip(f"this CPU can't run code for {cpu}")
    fuzz = f"{Path(__file__).with_name('test_hash_kernels.py')}::test_fuzz_against_the_slow_hasher"
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ",".join(f"+{it}" for it in CPUS[cpu])}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"{fuzz}[0]"]
    assert subprocess.run(command, env=os.environ | target).returncode == 0
