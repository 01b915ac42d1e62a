"""Text: rules that are in a string, and not in a file."""

from dataclasses import dataclass

from ._error import Error


@dataclass(frozen=True)
class Text:
    """The text of a rule file. It may stand wherever the path of one may.

    Messages call it `name`, and its imports are looked for beside a file of that name.
    """

    __module__ = "rewright"

    text: str
    name: str = "<text>"

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise Error(f"Text takes the rules as a string, not {type(self.text)}")
        if not isinstance(self.name, str) or "\0" in self.name:
            raise Error(f"{self.name!r} cannot be the name of a Text")
