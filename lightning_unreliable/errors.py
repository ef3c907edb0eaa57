"""The one error that users see, and how its message names an option."""


class InputError(ValueError):
    """A file or an option cannot be used. The message names the cause and the remedy.

    The command line prints it without a traceback.
    """


def option(name: str, section: str = "data") -> str:
    """Name an option as Python and the command line spell it, for an error message.

    >>> option("batch_size"), option("max_length", "model")
    ('batch_size (--data.batch_size)', 'max_length (--model.max_length)')
    """
    return f"{name} (--{section}.{name})"
