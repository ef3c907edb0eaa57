"""What the commands' parsers share."""

from typing import NoReturn

import jsonargparse

from lightning_unreliable.errors import InputError

# An option is documented once, under its dataclass field.
jsonargparse.set_parsing_settings(docstring_parse_attribute_docstrings=True)


class Parser(jsonargparse.ArgumentParser):
    """Reports a bad option in one paragraph, without the usage text."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:  # jsonargparse's inner parsers, whose errors reach the outer one
            super().error(message, ex)
        raise InputError(f"{' '.join(message.split()).rstrip('.')}. --help lists the options.") from ex
