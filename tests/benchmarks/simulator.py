"""How fast the simulator makes cases and slices, on one core, against the scanner's 30 a second."""

import statistics

from simulators.cases import random_case
from simulators.scanning import SLICES_PER_S
from tests.benchmarks.timing import median_seconds, report


def main():
    builds_s, slices_s = [], []
    for seed in range(5):
        build_s, case = median_seconds(lambda seed=seed: random_case(seed), repeats=3)
        sweep_s, sweep = median_seconds(case.sweep, repeats=3)
        builds_s.append(build_s)
        slices_s.append(sweep_s / len(sweep.slices))
    report(
        "Simulated slice",
        statistics.median(slices_s),
        "one slice period",
        1 / SLICES_PER_S,
        target=1,
        agreement=f"a case is built in {statistics.median(builds_s):.2f} s",
    )


if __name__ == "__main__":
    main()
