"""Controllers, which turn the output of a tracker into the next camera command."""
