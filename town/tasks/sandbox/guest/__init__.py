"""What runs in the sandbox's own processes: `template` forks, `confinement` locks, `serving` works."""
