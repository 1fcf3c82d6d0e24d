"""The release number, kept alone so that the build and the CLI can read it cheaply."""

__version__ = "0.1.0"
