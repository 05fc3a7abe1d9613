"""Times redis-benchmark against a server. Usage: redis_load.py COMMAND..., which ends with redis-server."""

import os
import subprocess
import sys
import time

with subprocess.Popen([*sys.argv[1:], "--port", "0", "--unixsocket", "socket", "--save", ""]) as server:
    while not os.path.exists("socket") and server.poll() is None:
        time.sleep(0.01)
    start_s = time.perf_counter()
    tests = "set,get,incr,lpush,lpop,sadd,hset,zadd"
    benchmark = subprocess.run(["redis-benchmark", "-s", "socket", "-q", "-n", "30000", "-r", "100000", "-t", tests])
    print(f"seconds: {time.perf_counter() - start_s}")
    subprocess.run(["redis-cli", "-s", "socket", "shutdown", "nosave"])
sys.exit(benchmark.returncode or server.returncode)
