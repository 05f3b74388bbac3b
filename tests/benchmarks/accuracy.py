"""The accuracy and the trust of `auto` over 1,000 seeded cases; about 20 minutes on two cores.

Nothing was tuned to these seeds. `--share 0.1` runs a tenth.
"""

import argparse
import json
import os
import sys
from multiprocessing import get_context

import numpy as np

from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.refine import Alignment, refined
from drivers.imaging.plan import TUMOUR
from tests.trials import REAL_CT, draw, error_mm, real_kidneys, verdict_on

COUNTS = {
    "clear": 100,
    "typical": 150,
    "hard": 200,
    "wide band": 100,
    "partial view": 150,
    "flipped probe": 100,
    "no kidney": 80,
    "deformed 5 mm": 60,
    "breathing": 60,
} | ({REAL_CT: 30} if real_kidneys() else {})
OTHER_PLAN = "another patient's plan"
CLICKED = "hard, 12 clicks"


def outcome(kind, seed, verdict, error):
    bound_mm = verdict.error_bound_mm
    return {
        "kind": kind,
        "seed": seed,
        "trusted": verdict.trusted,
        "error": error,
        "bound": bound_mm,
    }


def trial(kind_and_seed):
    kind, seed = kind_and_seed
    case = draw(kind, seed)
    sweep, model = case.sweep(), KidneyModel.of(case.plan)
    verdict = verdict_on(sweep, model)
    found = verdict.alignment
    rows = [outcome(kind, seed, verdict, error_mm(case, found)) | {"bent": found.bent}]
    if kind == "hard":
        clicked = verdict_on(sweep, model, case.clicks(12))
        rows.append(outcome(CLICKED, seed, clicked, error_mm(case, clicked.alignment)))
    if kind in ("clear", "typical", "hard") and seed % 9 < 2:
        rows.append(outcome(OTHER_PLAN, seed, verdict_on(sweep, other_model(case)), np.inf))
    if kind == "deformed 5 mm":
        rows[0] |= against_rigid(case, found)
    return rows


def other_model(case):
    """A different kidney of the same side."""
    others = (draw("clear", case.seed + step) for step in (2, 4, 6, 8, 10, 12, 1, 3, 5, 7, 9))
    return KidneyModel.of(next(one for one in others if one.side == case.side).plan)


def against_rigid(case, found):
    rigid = refined(Alignment.at(found.picture, found.model, found.ct_to_reference))
    moved = {name: found.placed(one.points_mm) for name, one in case.plan.structures.items()}
    folded = 0
    for name, surface in case.plan.structures.items():
        before = surface.transformed(found.ct_to_reference).points_mm
        facing = triangle_normals(before, surface) * triangle_normals(moved[name], surface)
        folded += int(np.sum(facing.sum(axis=1) < 0))
    tumour_mm = [error_mm(case, one, [TUMOUR]) for one in (rigid, found)]
    return {"tumour": tumour_mm, "folded": folded}


def triangle_normals(points, surface):
    first, second, third = points[surface.triangles.T]
    return np.cross(second - first, third - first)


def print_tables(rows):
    print(
        "| Case | Cases | Trusted | and within 2 / 2.5 / 3 mm | Within 3 mm | Median error "
        "| Worst trusted | Median bound | Inside its bound |\n" + "|---" * 9 + "|"
    )
    for kind in [*COUNTS, CLICKED, OTHER_PLAN]:
        trusted, errors, bounds = (
            np.array([row[key] for row in rows if row["kind"] == kind], dtype)
            for key, dtype in (("trusted", bool), ("error", float), ("bound", float))
        )
        cells = [kind, len(errors), f"{trusted.mean():.1%}"]
        if np.isfinite(errors).all() and trusted.any():
            cells += [
                " / ".join(f"{np.mean(trusted & (errors <= mm)):.1%}" for mm in (2, 2.5, 3)),
                f"{np.mean(errors <= 3):.1%}",
                f"{np.median(errors):.2f} mm",
                f"{errors[trusted].max():.1f} mm",
                f"{np.median(bounds[trusted]):.1f} mm",
                f"{np.mean((errors <= bounds)[trusted]):.1%}",
            ]
        print("|", " | ".join(map(str, cells + [""] * (9 - len(cells)))), "|")
    wrong = [r for r in rows if r["trusted"] and r["error"] > 5 and r["kind"] != OTHER_PLAN]
    print(f"\nTrusted and over 5 mm off, with the right plan: {len(wrong)}", *wrong)
    bent = [row for row in rows if "tumour" in row]
    rigid_mm, bent_mm = np.mean([row["tumour"] for row in bent], axis=0)
    print(
        f"Deformed: mean tumour error {bent_mm:.2f} mm against {rigid_mm:.2f} mm rigid; "
        f"{sum(row['folded'] for row in bent)} folded triangles"
    )
    needless = [
        row["bent"] for row in rows if "bent" in row and "tumour" not in row and row["trusted"]
    ]
    print(f"Rigid kidneys trusted with a deformation: {sum(needless)} of {len(needless)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0)
    parser.add_argument("--first-seed", type=int, default=700_000)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    jobs = [
        (kind, arguments.first_seed + 1000 * group + number)
        for number in range(max(COUNTS.values()))
        for group, (kind, count) in enumerate(COUNTS.items())
        if number < count * arguments.share
    ]
    rows = []
    with get_context("spawn").Pool(arguments.processes) as pool:
        for new_rows in pool.imap_unordered(trial, jobs):
            rows += new_rows
            print(*map(json.dumps, new_rows), sep="\n", file=sys.stderr, flush=True)
    print_tables(rows)


if __name__ == "__main__":
    main()
