"""Writes the generated tables that the manual's examples use."""

import csv
from pathlib import Path

import numpy as np

PREMIUM = {"centre": 60, "north": 15, "south": 0}


def houses(rows, seed):
    random = np.random.RandomState(seed)
    for _ in range(rows):
        area, district = round(random.uniform(40, 180), 1), random.choice(list(PREMIUM))
        rooms = int(np.clip(round(area / 35 + random.randn()), 1, 7))
        sold = np.datetime64("2024-01-01") + random.randint(365)
        price = 50 + 2.5 * area + 8 * rooms + PREMIUM[district] + 20 * random.randn()
        yield [sold, district, area, rooms, round(price, 1)]


def wages(workers, seed):
    """Those who train are abler that year, but vouchers and distance are chance."""
    random = np.random.RandomState(seed)
    for worker in range(workers):
        ability, firm, tenure = 0.3 * random.randn(), random.randint(8), random.randint(10)
        for year in range(2015, 2023):
            firm, tenure = (random.randint(8), 0) if random.rand() < 0.2 else (firm, tenure + 1)
            voucher, distance, drive = random.randint(2), random.randint(1, 30), random.randn()
            training = max(round(20 + 8 * voucher - 0.3 * distance + 3 * drive), 0)
            level = 3 + ability + 0.03 * (year - 2015) + 0.02 * tenure + 0.01 * training
            wage = round(np.exp(level + 0.03 * drive + 0.05 * random.randn()), 2)
            yield [
                f"W{worker:02}",
                year,
                "ABCDEFGH"[firm],
                tenure,
                training,
                voucher,
                distance,
                wage,
            ]


HOUSE = "sold", "district", "area", "rooms", "price"
WAGE = "worker", "year", "firm", "tenure", "training", "voucher", "distance", "wage"
for name, header, rows in [
    ("houses.csv", HOUSE, houses(60, 0)),
    ("new_houses.csv", HOUSE, houses(3, 1)),
    ("panel/wages.csv", WAGE, wages(40, 2)),
]:
    with (Path(__file__).parent / name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])

# The same houses, as a German spreadsheet would save them.
lines = ["House sales 2024", "", "Sold;District;Area;Price"]
for sold, district, area, _, price in houses(60, 0):
    cells = f"{area} m²;{round(price * 1000)} €".replace(".", ",")
    lines.append(f"{sold.item():%d.%m.%Y};{district};{cells}")
lines += ["", "Source: generated"]
(Path(__file__).parent / "untidy/sales.csv").write_text("\n".join(lines) + "\n", "utf-8")
