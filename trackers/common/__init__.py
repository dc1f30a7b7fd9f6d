"""Camera-motion compensation, motion filtering and image helpers that trackers share."""
