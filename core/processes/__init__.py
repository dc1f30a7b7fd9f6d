"""Child processes that start with `python -m` and never outlive their parent."""
