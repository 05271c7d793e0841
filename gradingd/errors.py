"""The one exception that is shown to users as a message, not as a traceback."""


class InputError(Exception):
    """Something that the user gave us cannot be used. Name the thing, the cause and the way out."""
