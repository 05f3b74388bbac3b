"""The service's Prometheus metrics. None holds anything about a patient."""

import math

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Enum,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from appliance.guidance.report import Guidance, State

LATENCY_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5)


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, words: str) -> Counter:
            return Counter(f"sweepguide_{name}", words, registry=registry)

        def gauge(name: str, words: str) -> Gauge:
            return Gauge(f"sweepguide_{name}", words, registry=registry)

        self.slices = counter("slices", "Slices taken from the scanner.")
        self.sweeps = counter("sweeps", "Sweeps and volumes taken from the scanner.")
        self.shed = counter("shed_slices", "Slices that guidance skipped to stay current.")
        self.faults = counter("faults", "Faults in the input, from any device.")
        self.scanning = gauge("scanning", "1 while usable pictures come from the scanner.")
        self.consoles = gauge("consoles", "Consoles connected.")
        self.case_open = gauge("case_open", "1 while a case is open.")
        self.recording = gauge("recording", "1 while a recording is being written.")
        self.alarms = gauge("alarms", "Technical alarms that stand.")
        self.disk_free = gauge("disk_free_bytes", "Room left for recordings.")
        self._bound = gauge("error_bound_mm", "The 95% bound on the error; NaN unless tracking.")
        self._state = Enum(
            "sweepguide_state",
            "The state of guidance.",
            states=[state.value for state in State],
            registry=registry,
        )
        self.latency = Histogram(
            "sweepguide_slice_latency_seconds",
            "From a slice's arrival until guidance has used it.",
            buckets=LATENCY_BUCKETS_S,
            registry=registry,
        )

    def text(self, guidance: Guidance) -> bytes:
        self._state.state(guidance.state.value)
        self._bound.set(math.nan if guidance.error_bound_mm is None else guidance.error_bound_mm)
        return generate_latest(self._registry)
