"""Agent Skills: using them, getting them from others, and making them better."""
