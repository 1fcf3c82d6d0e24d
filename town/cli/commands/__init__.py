"""One module a command. Each has a `command` and the `SECTION` of the help that lists it."""
