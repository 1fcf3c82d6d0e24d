"""Evidence: recording runs, judging them, and checking the judgement."""
