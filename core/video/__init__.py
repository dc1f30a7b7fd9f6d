"""Frame sources and decoding: videos, directories of frames and single images."""
