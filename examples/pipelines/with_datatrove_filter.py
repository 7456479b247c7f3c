"""Run datatrove's own fastText filter on fastlin, with a model of fastText's or of fastlin's.

python with_datatrove_filter.py MODEL SOURCE/ TARGET/ LABEL
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.filters import FastTextClassifierFilter
from datatrove.pipeline.readers import ParquetReader
from datatrove.pipeline.writers import ParquetWriter


def use_fastlin(data, rank, world_size):
    """As a step, this runs in every worker, before the filter imports `fasttext`."""
    from fastlin.compat import fasttext

    sys.modules["fasttext"] = fasttext
    sys.modules["fasttext.FastText"] = fasttext.FastText
    return data


def usual_steps(model, source, target, label):
    return [
        ParquetReader(source),
        FastTextClassifierFilter(model, keep_labels=(label, 0.5), newline_replacement=" "),
        ParquetWriter(target, expand_metadata=True),
    ]


if __name__ == "__main__":
    LocalPipelineExecutor([use_fastlin, *usual_steps(*sys.argv[1:])], tasks=2).run()
