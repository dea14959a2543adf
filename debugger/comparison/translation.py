"""Pass stored values between the baseline's form, which the engine works in, and that of a second model."""

from ..tensors.workspace import Values, Workspace
from .alignment import Ports


def inward(workspace: Workspace, ports: Ports, values: Values) -> Values:
    """Return the values as the candidate's model takes them. One that it has no twin for is left out."""
    held = {name: ports[name] for name in values if name in ports}
    converted = ((port.name, port.inward(values[name].load())) for name, port in held.items() if not port.is_plain)
    return {port.name: values[name] for name, port in held.items()} | workspace.put_each(converted)


def outward(workspace: Workspace, ports: Ports, values: Values) -> Values:
    """Return the candidate's values behind these ports, under the baseline's names."""
    converted = ((name, port.outward(values[port.name].load())) for name, port in ports.items() if not port.is_plain)
    return {name: values[port.name] for name, port in ports.items()} | workspace.put_each(converted)


def held_by_both(workspace: Workspace, ports: Ports, values: Values) -> Values:
    """Round each value to what the candidate's model can hold, so that both sides can be fed the very same numbers."""
    lossy = {name: ports[name] for name in values if name in ports and ports[name].is_lossy}
    rounded = ((name, port.outward(port.inward(values[name].load()))) for name, port in lossy.items())
    return {**values, **workspace.put_each(rounded)} if lossy else values
