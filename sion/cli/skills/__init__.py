"""The commands of `sion skill`."""
