"""The `sweepguide` command. A command's module is imported only when it runs."""

import argparse
import gc
import importlib
import os
import sys

from calibration.errors import InputError

COMMANDS = {
    "demo": "Run a simulated scanner, the appliance and a console together.",
    "serve": "Run the appliance between a scanner and consoles.",
    "case": "Open or close the running service's case.",
    "status": "Say what the running service is doing.",
    "doctor": "Check the configuration, ports, devices and disk, and say what to fix.",
    "compile": "Compile the service's kernels ahead of its first start.",
    "replay": "Compute a recorded case again, or export or send its pictures.",
    "convert": "Scan-convert a sweep file to a volume or to 2-D images.",
    "plan": "List and draw the structures in a plan.",
    "register": "Register a CT plan to sweep files.",
    "instrument": "Find a surgical instrument in sweeps or volumes.",
    "learn": "Learn an instrument's material, or a scanner, from a labelled volume.",
    "evaluate": "Compare registration methods on cases with known answers.",
    "simulate": "Run a simulated device on a socket.",
    "calibrate": "Calibrate a probe, a stylus, a phantom, a camera or the tracker's lag.",
}
"""Each has a module of its name beside this one, holding a typer application called `app`."""

BAD_INPUT = 2


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="sweepguide", description="Shows a CT kidney where live 3-D ultrasound finds it."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(sys.argv[1:2]).command
    # Our matrices are small, and idle BLAS threads spin on the cores that the kernels need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage; collecting them would take a fifth of start-up.
    gc.disable()
    app = importlib.import_module(f"appliance.cli.{command}").app
    gc.freeze()
    gc.enable()
    try:
        app(sys.argv[2:], prog_name=f"sweepguide {command}")
    except InputError as error:
        print(f"sweepguide {command}: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)


if __name__ == "__main__":
    main()
