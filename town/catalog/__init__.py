"""What comes into a town from outside, and what a contributor starts from."""
