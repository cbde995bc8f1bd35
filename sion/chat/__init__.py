"""People's conversations with a profile, over HTTP or a messenger."""
