"""The library's version."""

VERSION = "0.3.0"
