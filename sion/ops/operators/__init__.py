"""What operators do between them: found a chain, run its nodes, and change its validators."""
