"""The bedside appliance: guidance, the service that runs it, and the command line."""
