import json
import os
import subprocess

from machines import assert_same_answer, overlapping_team
from support import REPOSITORY

from ccwatch.query.dialects import PORTABLE

ZONE = "Asia/Kolkata"


def test_two_spark_executors_answer_as_the_merged_database_does(scratch, tools):
    team, merged = overlapping_team(scratch)
    tree = scratch / "team's [tree]"
    for machine in team:
        machine.run("db", "export", tree, "--with-titles")
    options = ("--show-sql", "--dialect", "spark", "--from", tree, "--tz", ZONE)
    scripts = {query: merged.run("query", query, *options) for query in PORTABLE}
    (scratch / "scripts.json").write_text(json.dumps(scripts))

    python = tools / "spark" / "bin" / "python"
    subprocess.run(
        [python, REPOSITORY / "tests/helpers/spark_answers.py", "scripts.json", "answers.json"],
        cwd=scratch,
        env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(python)},
        check=True,
        timeout=900,
    )
    answers = json.loads((scratch / "answers.json").read_text())
    for query in PORTABLE:
        assert_same_answer(*answers[query], merged.answer(query, ZONE))
