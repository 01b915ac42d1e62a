"""Makes a program that goes wrong as short as it can be while it still does."""

import re
from dataclasses import replace


def _shorter_sources(source):
    lines = source.splitlines()
    outputs = lines[-1].removeprefix("    return ").removesuffix(",").split(", ")
    for index in range(len(outputs) if len(outputs) > 1 else 0):
        kept = ", ".join(outputs[:index] + outputs[index + 1 :])
        yield [*lines[:-1], f"    return {kept},"]
    for index in reversed(range(len(lines) - 1)):
        before, line, after = lines[:index], lines[index], lines[index + 1 :]
        made = re.match(r" +(v\d+) = (?:.*?\b(v\d+|[abc])\b)?", line)
        if made and made[2]:  # its readers get its first operand
            after = [re.sub(rf"\b{made[1]}\b", made[2], each) for each in after]
        if line.startswith(" "):
            yield before + after
        if before and before[-1].startswith("    with"):
            yield before[:-1] + after


def shrink(program, goes_wrong):
    tried = set()
    while True:
        for lines in _shorter_sources(program.source):
            shorter = replace(program, source="\n".join([*lines, ""]))
            change = frozenset(program.source.splitlines()).symmetric_difference(lines)
            if change not in tried and _is_python(shorter.source) and goes_wrong(shorter):
                program = shorter
                break
            tried.add(change)
        else:
            return program


def _is_python(source):
    try:
        compile(source, "program", "exec")
    except SyntaxError:
        return False
    return True
