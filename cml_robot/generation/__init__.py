"""Many simulated episodes from one job, each in another layout of its objects."""
