"""Many trials of one subject: campaigns that measure it, and searches for the faults that break it."""
