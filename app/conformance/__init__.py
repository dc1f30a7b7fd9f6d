"""The conformance tests of `vptz check`: run a tracker on short scenes that cover edge cases."""
