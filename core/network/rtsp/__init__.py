"""An H.264 video stream over RTSP."""
