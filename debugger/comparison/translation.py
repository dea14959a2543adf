"""Pass stored values between the baseline's form, which the engine works in, and that of a second model."""

from collections.abc import Callable, Sequence
from typing import Any

from ..parallel import at_once
from ..tensors.workspace import Stored, Values, Workspace
from .alignment import Ports

_MANY = 8


def inward(workspace: Workspace, ports: Ports, values: Values) -> Values:
    """Return the values as the candidate's model takes them. One that it has no twin for is left out."""
    held = {name: values[name] for name in values if name in ports}
    changing = [name for name in held if not ports[name].is_plain]
    held |= _converted(workspace, changing, lambda name: ports[name].inward(values[name].load()))
    return {ports[name].name: stored for name, stored in held.items()}


def outward(workspace: Workspace, ports: Ports, values: Values) -> Values:
    """Return the candidate's values behind these ports, under the baseline's names."""
    held = {name: values[port.name] for name, port in ports.items()}
    changing = [name for name in held if not ports[name].is_plain]
    return held | _converted(workspace, changing, lambda name: ports[name].outward(held[name].load()))


def held_by_both(workspace: Workspace, ports: Ports, values: Values) -> Values:
    """Round each value to what the candidate's model can hold, so that both sides can be fed the very same numbers."""
    lossy = [name for name in values if name in ports and ports[name].is_lossy]
    rounded = _converted(workspace, lossy, lambda name: ports[name].outward(ports[name].inward(values[name].load())))
    return {**values, **rounded}


def _converted(workspace: Workspace, names: Sequence[str], convert: Callable[[str], Any]) -> dict[str, Stored]:
    """NumPy converts float16 slowly, so two threads share many tensors."""
    count = 2 if len(names) >= _MANY else min(len(names), 1)
    shares = [tuple(names[start::count]) for start in range(count)]
    stored = at_once(lambda share: workspace.put_each((name, convert(name)) for name in share), shares)
    return {name: each for share in stored.values() for name, each in share.items()}
