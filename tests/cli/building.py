"""For tests that compile a program against the library."""

import re


def sanitizer_flags(tool):
    """What a program needs to link with the library that was built beside `tool`."""
    cache = (tool.parent / "CMakeCache.txt").read_text()
    return [f"-fsanitize={name}" for name in re.findall(r"^REWRIGHT_SANITIZE:.*=(.+)", cache, re.M)]
