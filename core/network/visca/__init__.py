"""Camera control with Sony's VISCA protocol, over TCP and UDP."""
