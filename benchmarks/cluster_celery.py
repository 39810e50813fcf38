"""Plain Celery, for benchmarks/cluster.py to compare with: no sandbox, lease or record."""

import os
import subprocess

from celery import Celery

app = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])


@app.task(name="run")
def run(command):
    return subprocess.run(command, input="", capture_output=True, text=True, check=True).stdout
