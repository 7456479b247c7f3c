"""The kernels' source files, as they were when this process began to import them."""

import hashlib
from pathlib import Path

_FOLDER = Path(__file__).parent


def _stamps() -> dict[Path, tuple[int, int]]:
    """Each source file's time of change and size."""
    paths = sorted([*_FOLDER.rglob("*.py"), *_FOLDER.rglob("*.npz")])
    stats = {path: path.stat() for path in paths if path.is_file()}
    return {path: (stat.st_mtime_ns, stat.st_size) for path, stat in stats.items()}


_STAMPS = _stamps()  # Before the contents, so that a change while they are read is noticed.
DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _STAMPS)).hexdigest()[:16]


def are_unchanged() -> bool:
    """Whether `DIGEST` describes every kernel module, however late it was imported."""
    return _stamps() == _STAMPS
