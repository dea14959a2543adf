"""What a result says of how a recording was matched."""

import difflib
import itertools
from collections.abc import Iterator, Sequence

from ..store.results import RecordingMatch
from ..text import counted, listed
from .investigation import Investigation

_MOST_LISTED = 5


def match_of(found: Investigation) -> RecordingMatch | None:
    if not (replayed := found.replayed):
        return None
    unmatched = tuple(name for name in replayed.recording.call.makers if name not in replayed.tensors)
    return RecordingMatch(tensors=dict(replayed.tensors), unmatched=unmatched)


def why_no_agreement(found: Investigation) -> str:
    """Return words to follow "but", unless the recording, if there is one, vouches for an output."""
    replayed, outputs = found.replayed, found.expectation.alignment.outputs
    if not replayed:
        return ""
    if replayed.unrelated:
        tensor, entry = replayed.unrelated
        return (
            f"the expected '{entry.name}' is unlike its place in the model, the output of "
            f"{found.graph.producer[tensor].label}. Either the fault lies there, or the tensors were made with other "
            "inputs. Give those (--inputs), and save them among the expected values too, to tell which."
        )
    if doubt := _doubt_of_names(found) or _doubt_of_outputs(found):
        return doubt
    if any(name in found.expectation.compared for name in outputs):
        return ""
    if replayed.drawn:
        return "the outputs depend on random numbers, so no recording can vouch for them."
    if replayed.places:
        return "no output of the model matches an expected tensor. Add the outputs to the expected values."
    return (
        "no expected tensor matches one of the model's, by name or by value. Check that they are from this model, "
        "and give the inputs that they were made with (--inputs)."
    )


def notes_on_recording(found: Investigation) -> Iterator[str]:
    if not (replayed := found.replayed) or not (match := match_of(found)):
        return
    manifest, outputs = replayed.recording.manifest, found.expectation.alignment.outputs
    if manifest and manifest.training:
        yield (
            f"The module was recorded in training mode ({_quoted(manifest.training)}), where Dropout and BatchNorm "
            "act otherwise than in an export. Call module.eval(), and record it again."
        )
    counts = f"{len(match.tensors):,} of {counted(len(match.tensors) + len(match.unmatched), 'recorded tensor')}"
    call, inner = (
        replayed.recording.call,
        [name for name in match.unmatched if name not in replayed.recording.call.outputs],
    )
    why = "which an export may have fused away" if replayed.outputs else "and so not compared"
    yield f"Matched by shape and value: {counts}." + f" Not matched, {why}: {_quoted(inner)}." * bool(inner)
    if lacking := [name for name in call.outputs if name in match.unmatched and replayed.outputs]:
        yield f"The model has no output for what the module returns as {_quoted(lacking)}."
    places = [call.outputs.index(each) for name in outputs if (each := replayed.places.get(name)) in call.outputs]
    if places != sorted(places):
        order = _quoted([call.outputs[at] for at in places])
        yield f"The model has its outputs in another order than the module: {order}."
    fed = replayed.recording.fed_as.values()
    if baked := [name for name, array in call.inputs.items() if array not in fed and name not in call.unused]:
        yield f"The model has no input for the module's argument {_quoted(baked)}. The export may have frozen it."
    if replayed.transposed:
        yield f"Matched with the channels on another axis: {_quoted(replayed.transposed)}."
    if replayed.unjudged:
        regions = counted(replayed.unjudged, "region")
        yield f"Judged only at the outputs, as the model is quantised or random there: {regions} of the recording."
    if replayed.is_cut_short:
        yield "What lies behind the last finding was not held against the recording. Mend these, and compare again."
    elif replayed.outputs and (left := [name for name in outputs if name not in found.expectation.expected]):
        yield f"No recorded tensor matches these outputs, so only the backends were compared there: {_quoted(left)}."


def _doubt_of_names(found: Investigation) -> str:
    """A tensor that the user named, and that is left out, may be the very one that shows a fault."""
    replayed, match, tensors = found.replayed, match_of(found), found.graph.producer
    if not (replayed and match) or replayed.recording.manifest:
        return ""
    if named := next((name for name in match.unmatched if name in tensors), None):
        return f"the expected '{named}' is unlike the model's tensor of that name. Expect it alone to have it judged."
    if len(match.tensors) > len(replayed.recording.places):  # Values count, and not only names.
        return ""
    for name in match.unmatched:
        nearest = difflib.get_close_matches(name, tensors, n=1)
        if nearest or replayed.recording.places:
            hint = f"Did you mean '{nearest[0]}'?" if nearest else "Rename it, or leave it out."
            return f"the model has no tensor '{name}' to expect, and none with its values. {hint}"
    return ""


def _doubt_of_outputs(found: Investigation) -> str:
    """An output and a recorded tensor that are both left over may be twins, one of them wrong."""
    replayed, match = found.replayed, match_of(found)
    if not (replayed and match and replayed.outputs):
        return ""
    recording, reference = replayed.recording, found.examination.comparator.reference
    left = (name for name in found.expectation.alignment.outputs if name not in replayed.places.keys() | replayed.drawn)
    for name, array in itertools.product(left, match.unmatched):
        if (
            array in recording.call.outputs
            if recording.manifest
            else recording.load(array).shape == reference.shape(name)
        ):
            return f"the output '{name}' is unlike the expected '{array}'. If that is meant for it, name it '{name}'."
    return ""


def _quoted(names: Sequence[str]) -> str:
    return listed([f"'{name}'" for name in names], _MOST_LISTED)
