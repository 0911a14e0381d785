"""What stands between a device and its backend's queues."""
