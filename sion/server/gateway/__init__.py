"""The agent gateway, and the host that takes a profile's messages from one."""
