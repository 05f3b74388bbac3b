"""Shared by the benchmarks, which are programs: `python -m tests.benchmarks.NAME`."""

import statistics
import time


def median_seconds(work, *, repeats=7):
    """The warm time of `work()`, and its last answer."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), answer


def report(work, ours_s, peer, peer_s, *, target, agreement):
    ratio = peer_s / ours_s
    verdict = "met" if ratio >= target else "MISSED"
    print(
        f"{work}: {ours_s * 1000:.1f} ms, {peer} {peer_s * 1000:.1f} ms, "
        f"{ratio:.1f}x (target {target:g}x, {verdict}); {agreement}",
        flush=True,
    )
