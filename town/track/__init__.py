"""The Track: real agents, real faults, judged from the record."""
