"""Pool runs: workers race for ATL tasks on a private daemon, and one may be killed."""
