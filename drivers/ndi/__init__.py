"""The serial protocol of NDI Aurora and Polaris trackers. No I/O."""
