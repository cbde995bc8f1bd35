"""An agent's help: subagents of its own, and other agents that it hires."""
