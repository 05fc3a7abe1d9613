"""pandas groupby, merge and pivot, import included. Usage: dataframes.py [ROWS]"""

import sys

import numpy as np
import pandas as pd

rows = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
random = np.random.default_rng(1)
orders = pd.DataFrame(
    {
        "customer": random.integers(0, 50_000, rows),
        "month": random.integers(1, 13, rows),
        "amount": random.random(rows) * 100,
    }
)
customers = pd.DataFrame(
    {
        "customer": np.arange(50_000),
        "name": [f"customer-{n}" for n in range(50_000)],
        "region": [f"region-{n % 40}" for n in range(50_000)],
    }
)
merged = orders.merge(customers, on="customer")
totals = merged.groupby("name").agg(total=("amount", "sum"), mean=("amount", "mean"), months=("month", "nunique"))
table = merged.pivot_table(index="region", columns="month", values="amount", aggfunc="sum")
print(len(totals.sort_values("total")), table.shape)
