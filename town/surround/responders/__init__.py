"""Responders decide what a call is answered: a script, the improviser, a played service, or a real one."""
