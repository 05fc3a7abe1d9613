"""Keeps data in the library that it is given, and prints how many bytes that library says it has gained."""

import sys


def arrow():
    import pyarrow
    import pyarrow.compute

    numbers = pyarrow.table({"n": pyarrow.repeat(7, 2_000_000)})

    def work():
        return numbers.filter(pyarrow.compute.field("n") > 0)  # on Arrow's threads

    return work, lambda kept: pyarrow.total_allocated_bytes()


def polars():
    import polars

    numbers = polars.select(polars.int_range(2_000_000).alias("n"))

    def work():
        return numbers.lazy().select(polars.col("n") * 1.5).collect()

    return work, lambda kept: sum(frame.estimated_size() for frame in kept)


def duckdb():
    import duckdb

    database, names = duckdb.connect(config={"threads": 2}), iter(range(100))

    def work():
        for _ in range(3):
            database.sql("select * from range(100000)").fetchall()
        database.execute(f"create table t{next(names)} as select hash(range) from range(2000000)")

    return work, lambda kept: database.sql("select sum(memory_usage_bytes) from duckdb_memory()").fetchall()[0][0]


def keep_results(work):
    return [work() for _ in range(5)]


work, count_bytes = globals()[sys.argv[1]]()
first = work()  # imports, threads and what a library makes once
before_bytes = count_bytes([])
kept = keep_results(work)
print(count_bytes(kept) - before_bytes)
