"""The version, for the modules that may not import the package's root."""

VERSION = "0.1.0"
