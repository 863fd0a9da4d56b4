#!/usr/bin/env python3
"""Prints a manual page with a header's declarations and their comments in place of @REFERENCE@.

Usage: reference.py HEADER PAGE.in. Fails if a function has no comment of its own.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

COMMENT = r"^/\*((?:(?!\*/).)*)\*/\n"
DECLARATION = r"(#define \w+ [^\n]*|enum \w+ \{.*?^\};|\w[^;{}#]*\);)"


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-")
    return re.sub(r"^(?=[.'])", r"\\&", text, flags=re.M)


def describe(header: str) -> Iterator[str]:
    pattern = rf"^/\* ---- ([^\n]*) ---- \*/$|(?:{COMMENT})?^{DECLARATION}"
    for title, comment, code in re.findall(pattern, header, re.M | re.S):
        if title:
            yield f".SS {escape(title)}"
            continue
        if not comment and code.endswith(");"):
            sys.exit(f"this has no comment of its own: {code}")
        # A page is narrower than the header, so a long signature has a line for each parameter.
        if code.endswith(");") and len(code := " ".join(code.split())) > 72:
            head, _, parameters = code.rpartition("(")
            code = f"{head}(\n\t" + parameters.replace(", ", ",\n\t")
        yield f".PP\n.EX\n{escape(code.expandtabs(4))}\n.EE"
        if comment:
            text = " ".join(re.sub(r"^ \*", "", comment, flags=re.M).split())
            sentences = re.sub(r"(?<=\.) (?=\w)", "\n", text)
            yield f".RS\n{escape(sentences)}\n.RE"


if __name__ == "__main__":
    source, page = (Path(name).read_text() for name in sys.argv[1:])
    reference = "\n".join(describe(source))
    print(
        re.sub(r"^(\.S[HS] .*\n)\.PP\n", r"\1", page.replace("@REFERENCE@", reference), flags=re.M),
        end="",
    )
