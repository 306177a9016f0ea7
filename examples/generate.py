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


for name, rows, seed in ("houses.csv", 60, 0), ("new_houses.csv", 3, 1):
    with (Path(__file__).parent / name).open("w", newline="") as file:
        header = ["sold", "district", "area", "rooms", "price"]
        csv.writer(file, lineterminator="\n").writerows([header, *houses(rows, seed)])
