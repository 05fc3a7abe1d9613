"""pandas on Arrow's strings, through Parquet, import included. Usage: arrow_strings.py [ROWS]"""

import io
import sys

import numpy as np
import pandas as pd

rows = int(sys.argv[1]) if len(sys.argv) > 1 else 3_000_000
random = np.random.default_rng(1)
cities = pd.Series([f"city-{number}" for number in range(2000)], dtype="string[pyarrow]")
visits = pd.DataFrame({"city": cities.take(random.integers(0, 2000, rows)).array, "minutes": random.random(rows)})
visits["address"] = visits["city"].str.upper() + ", " + visits["city"].str.replace("city", "street")
file = io.BytesIO()
visits.to_parquet(file)
days = [pd.read_parquet(io.BytesIO(file.getvalue())) for _ in range(4)]
print(sum(len(day[day["address"].str.contains("street-1")].groupby("city")["minutes"].mean()) for day in days))
