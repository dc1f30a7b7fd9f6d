"""The result browser and clip export."""
