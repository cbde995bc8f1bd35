"""The agents of this installation, as its members reach them."""
