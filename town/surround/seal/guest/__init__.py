"""What runs inside the seal. This folder goes on the agent's `PYTHONPATH`, and imports nothing of Town's."""
