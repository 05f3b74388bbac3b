"""Loads every kernel that a configuration will use, so that ready means warm."""

from appliance.guidance.instrument.warm_up import warm_up as warm_instrument
from appliance.guidance.kidney.warm_up import warm_up as warm_kidney
from appliance.service.config import Config


def warm_guidance(config: Config) -> None:
    warm_kidney(config.registration.method)
    if config.instrument:
        warm_instrument()
