"""Jobs with objects."""
