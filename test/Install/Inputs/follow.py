"""Prints a shell script that does what a page of the manual says.

A `sh` block is run. A block whose first line is a comment that holds only a
file's name is saved as that file.
"""

import re
import shlex
import sys
from pathlib import Path

print("set -euo pipefail")
page = Path(sys.argv[1]).read_text(encoding="utf-8")
for language, text in re.findall(r"^```(\w*)\n(.*?)^```$", page, re.M | re.S):
    if name := re.match(r"(?://|#) (\S+\.\w+)\n", text):
        print(f"printf %s {shlex.quote(text)} > {shlex.quote(name[1])}")
    elif language == "sh":
        print(text)
