"""A profile answering on a messenger: all of that which is no service's own wire format."""
