"""Scene descriptions, camera profiles and report templates."""
