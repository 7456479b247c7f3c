"""Score Parquet shards with PySpark: python with_spark.py MODEL SOURCE/ TARGET/ [LABEL]"""

import sys

from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

import fastlin


def start():
    """On this machine alone. Under spark-submit, `score` finds the cluster's session itself."""
    settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()


def score(scorer, source, target):
    rows = SparkSession.builder.getOrCreate().read.parquet(source)
    schema = StructType([*rows.schema]).add("score", "double")
    scored = rows.mapInArrow(lambda batches: map(scorer.add_column, batches), schema)
    scored.write.parquet(target)


if __name__ == "__main__":
    model, source, target, *label = sys.argv[1:]
    start()
    score(fastlin.Scorer(model, *label), source, target)
