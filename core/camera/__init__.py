"""The camera model: profiles of its motors and limits."""
