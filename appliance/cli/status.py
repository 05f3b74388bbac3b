"""`sweepguide status`."""

from appliance.cli.case import case_text
from appliance.cli.client import ConfigOption, client_of, web_config
from appliance.cli.options import JsonOption, new_app, print_json
from appliance.service.notices import without_alarms

app = new_app()


@app.command()
def status(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Say what the running service is doing."""
    with client_of(web_config(config)) as client:
        guidance, alarms = client.get("/api/status"), client.get("/api/alarms")
        case = client.get("/api/case")["case"]
    if as_json:
        print_json({**guidance, "case": case, "alarms": alarms})
        return
    bound_mm = guidance["error_bound_mm"]
    print(guidance["state"] + (f", to within {bound_mm:.1f} mm" if bound_mm else ""))
    if reason := without_alarms(guidance["reason"], alarms):
        print(reason)
    if case:
        print(case_text(case))
    for alarm in alarms:
        print(f"ALARM: {alarm}")
