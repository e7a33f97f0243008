"""`./dev bench`: measures the rows of docs/performance.md, each beside its baseline."""
