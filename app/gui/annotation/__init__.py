"""Ground-truth annotation."""
