"""What every node runs on: spinning, events, services and shared values."""
