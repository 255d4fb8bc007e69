"""What a cluster looks like as it stands: workloads, spread, load, GPUs, gangs and why pods wait."""
