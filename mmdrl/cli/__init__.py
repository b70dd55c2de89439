"""The commands: mmdrl-train, mmdrl-evaluate and mmdrl-report."""
