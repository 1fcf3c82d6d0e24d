"""The daemon and its thin surfaces."""
