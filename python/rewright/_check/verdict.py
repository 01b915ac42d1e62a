"""What is found out about one rule. It holds no place, so it stays true when lines move."""

from dataclasses import dataclass, field


@dataclass
class Verdict:
    status: str  # "passed", "doubtful", "untested" or "failed"
    examples: int = 0  # that fired, and were compared
    message: str = ""  # it follows the rule's name
    program: str = ""
    missed: list[list[int]] = field(default_factory=list)  # a pattern's number, and its branch
    untaken: list[list[int]] = field(default_factory=list)  # an expression's number, and its child
    note: str = ""  # of a difference that does not count; it follows the name too
    device: str = "cpu"  # where the examples ran, or where they have to
