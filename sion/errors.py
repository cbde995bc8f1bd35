"""The root of every error that sion raises on purpose."""


class SionError(Exception):
    """Something a person can act on. The message names the cause and the way out."""
