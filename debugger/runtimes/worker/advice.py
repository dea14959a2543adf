"""Commands that mend this very environment. A bare `pip` would be that of the user's own, which is active."""

from __future__ import annotations

import importlib.util
import sys


def install_command(*requirements: str) -> str:
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    wanted = " ".join(each if each.replace("-", "").isalnum() else f'"{each}"' for each in requirements)
    if importlib.util.find_spec("pip"):
        return f"{python} -m pip install {wanted}"
    return f"uv pip install {wanted} --python {python}"
