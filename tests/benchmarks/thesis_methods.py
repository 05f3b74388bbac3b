"""Time and memory of each of the thesis's approaches, on simulated sweeps from seeded starts."""

import resource
import statistics
import time

import numpy as np

from appliance.guidance.kidney.evaluation.starts import seeded_start
from appliance.guidance.kidney.methods import register_sweep
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.thesis.approaches import APPROACHES, fit_approach
from calibration.probe import BUILT_IN_PROBES
from simulators.cases import random_case

LIMITS_S = dict.fromkeys(APPROACHES, 3.0) | {"prior-phase-icp": 0.7, "levelset-cpd": 10.0}
LIMIT_GB = 1.5


def seconds(work, *arguments, **options):
    began_s = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began_s


def prepared(seed):
    case = random_case(seed, probe=BUILT_IN_PROBES["4dc7"])
    start = seeded_start(case.plan.kidney, case.ct_to_transducer, np.random.default_rng(seed))
    return case.sweep(), KidneyModel.of(case.plan), start


def main():
    cases = [prepared(seed) for seed in range(3)]
    for name, limit_s in LIMITS_S.items():
        sweep, model, start = cases[-1]
        register_sweep(sweep, model, method=name, start=start)
        checked_s, alone_s = [], []
        for sweep, model, start in cases:
            checked_s.append(seconds(register_sweep, sweep, model, method=name, start=start))
            alone_s.append(seconds(fit_approach, name, sweep, model.plan, start))
        typical_s = statistics.median(checked_s)
        print(
            f"{name}: {typical_s:.2f} s with the trust check (slowest {max(checked_s):.2f} s; "
            f"limit {limit_s:g} s, {'met' if typical_s < limit_s else 'MISSED'}), "
            f"{statistics.median(alone_s):.2f} s alone",
            flush=True,
        )
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    verdict = "met" if peak_gb < LIMIT_GB else "MISSED"
    print(f"Peak memory, simulator included: {peak_gb:.2f} GB (limit {LIMIT_GB:g} GB, {verdict})")


if __name__ == "__main__":
    main()
