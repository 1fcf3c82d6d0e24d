"""What each mode brings to a trial: how to play one, and which faults are worth trying."""
