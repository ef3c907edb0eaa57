"""The one error that users see."""


class InputError(ValueError):
    """A file or an option cannot be used. The message names the cause and the remedy.

    The command line prints it without a traceback.
    """
