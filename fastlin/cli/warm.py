"""The command that compiles ahead."""

import fastlin
from fastlin.cli.flags import Json
from fastlin.cli.output import announce_compiling, show


def warm_up(as_json: Json = False) -> None:
    """Compile now what scoring and default training need, for an image or a cluster."""
    from fastlin.kernels.compile import cache_folder, target_cpu

    folder = cache_folder()
    if folder is None:
        raise ValueError("no folder for the cache can be written; set NUMBA_CACHE_DIR to one")
    announce_compiling()
    fastlin.warm_up()
    cpu = target_cpu()
    text = f"Kernels for {cpu} are cached under {folder}."
    show({"cpu": cpu, "folder": str(folder)}, as_json, text)
