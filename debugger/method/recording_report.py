"""What a result says of how a recording was matched."""

import difflib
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
    if mistyped := _mistyped(found):
        return mistyped
    if any(name in found.expectation.compared for name in outputs):
        return ""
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
    why = "which an export may have fused away" if replayed.outputs else "and so not compared"
    rest = f" Not matched, {why}: {_quoted(match.unmatched)}." * bool(match.unmatched)
    yield f"Matched by shape and value: {counts}.{rest}"
    if replayed.transposed:
        yield f"Matched with the channels on another axis: {_quoted(replayed.transposed)}."
    if replayed.unjudged:
        regions = counted(replayed.unjudged, "region")
        yield f"Judged only at the outputs, as the model is quantised or random there: {regions} of the recording."
    if replayed.is_cut_short:
        yield "What lies behind the last finding was not held against the recording. Mend these, and compare again."
    elif replayed.outputs and (left := [name for name in outputs if name not in found.expectation.expected]):
        yield f"No recorded tensor matches these outputs, so only the backends were compared there: {_quoted(left)}."


def _mistyped(found: Investigation) -> str:
    """Where names are what counts, a tensor that is left out may be the very one that shows a fault."""
    assert found.replayed is not None
    replayed, match = found.replayed, match_of(found)
    if match is None or replayed.recording.manifest or len(match.tensors) > len(replayed.recording.places):
        return ""
    for name in match.unmatched:
        if nearest := difflib.get_close_matches(name, found.graph.producer, n=1):
            return f"the model has no tensor '{name}' to expect, and none with its values. Did you mean '{nearest[0]}'?"
    return ""


def _quoted(names: Sequence[str]) -> str:
    return listed([f"'{name}'" for name in names], _MOST_LISTED)
