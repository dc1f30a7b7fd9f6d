"""Debug logging. Each module has its own logger, and all are silent by default."""

import logging
import os


def configure_debug_log() -> None:
    """Send vptz's debug messages to standard error if the environment has VPTZ_LOG=debug."""
    if os.environ.get("VPTZ_LOG", "").lower() == "debug":
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s [%(process)d] %(name)s: %(message)s"))
        logger = logging.getLogger("vptz")
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG)
