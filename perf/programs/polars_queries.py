"""polars join, group and sort, import included. Usage: polars_queries.py [ROWS]"""

import sys

import polars as pl

rows = int(sys.argv[1]) if len(sys.argv) > 1 else 3_000_000
number = pl.int_range(rows)
orders = pl.select(customer=number * 7919 % 50_000, month=number % 12, amount=number % 1000 / 10)
customers = pl.select(customer=pl.int_range(50_000)).with_columns(name=pl.format("customer-{}", "customer"))
for month in range(6):
    named = orders.lazy().filter(pl.col("month") != month).join(customers.lazy(), on="customer")
    totals = named.group_by("name").agg(pl.col("amount").sum(), pl.col("month").n_unique()).sort("amount").collect()
print(totals.height)
