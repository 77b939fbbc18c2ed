"""The demo's scenario, whose demonstrations are generated."""
