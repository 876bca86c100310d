"""A made-up table with every kind of column."""

import numpy as np
import pandas as pd


def mixed_table(rows=400, seed=0):
    """The frame, and a target that is a known function of it."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.normal(1500, 400, rows).round(2),
            "town": rng.choice(["Köln", "New York", "Oslo"], rows),
            "code": rng.choice(["007", "07", "120"], rows),
            "member": rng.random(rows) < 0.5,
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700, size=rows), "D"),
        }
    )
    is_hole = rng.random(rows) < 0.1
    y = np.where(is_hole, 3, (frame["size"] - 1500) / 400 * np.where(frame["member"], 1, -1))
    y += (
        2 * (frame["town"] == "Oslo")
        + (frame["code"] == "07")
        + 2 * (frame["day"].dt.day_of_week > 4)
    )
    return frame.assign(size=frame["size"].mask(is_hole)), y.rename("price")
