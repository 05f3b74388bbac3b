"""`sweepguide compile`."""

from appliance.cli.client import INSTALLED_CONFIG, ConfigOption
from appliance.cli.options import new_app
from appliance.service.config import read_config
from appliance.service.service import Service
from drivers.files.probe import read_probe

app = new_app()


@app.command("compile")
def compile_kernels(config: ConfigOption = None) -> None:
    """Compile and cache the kernels that the service will need, so that it starts in seconds."""
    settings = read_config(config or INSTALLED_CONFIG)
    Service(settings, read_probe(settings.scanner.probe)).warm_up()
