"""The network protocols of IP cameras: ONVIF, RTSP and VISCA."""
