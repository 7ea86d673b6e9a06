"""Runs under the Python that has pyspark: reads {name: SQL}, and writes {name: [columns, rows]}."""

import json
import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession

spark = (
    SparkSession.builder.master("local-cluster[2,1,1024]")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.ui.enabled", "false")
    .config("spark.sql.shuffle.partitions", "2")
    .getOrCreate()
)
tracker = spark.sparkContext._jsc.sc().statusTracker()
while len(tracker.getExecutorInfos()) < 3:  # the driver is listed too
    time.sleep(0.2)

answers = {}
for name, script in json.loads(Path(sys.argv[1]).read_text()).items():
    for statement in script.rstrip(";\n").split(";\n"):
        result = spark.sql(statement)
    answers[name] = [result.columns, result.collect()]
Path(sys.argv[2]).write_text(json.dumps(answers))
spark.stop()
