"""Results for a person: the answer first, and short."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..store.inspection import Inspection, NodeInfo, TensorInfo
from ..store.results import BackendInfo, Comparison, Defect, Finding, InputInfo, SampleResult, Verdict
from ..store.summary import (
    alike_findings,
    cost_in_words,
    coverage,
    matching_in_words,
    origin_in_words,
    output_text,
    place_in_words,
    reach_of,
    same_again,
    samples_in_words,
)
from ..text import counted, format_shape, listed, percent, quoted
from .terminal import plain, say

_VERDICT_COLOURS = {"agree": "green", "diverges": "red", "inconclusive": "yellow"}
_MOST_FINDINGS = 5
_MOST_REASONS = 4
_MOST_TENSORS = 8
_MOST_SAMPLES = 10


def show_comparison(result: Comparison) -> None:
    counts = coverage(result.checked, result.nodes)
    if result.verdict == "agree" and result.unchecked:
        counts = f"on the {counts}"
    if (tried := sum(not each.set_aside for each in result.samples)) > 1:
        counts += f"{',' * bool(result.unchecked)} on {tried:,} samples"
    baseline, candidate = result.baseline.spec, result.candidate.spec
    if result.other_model:
        baseline, candidate = f"{result.model} on {baseline}", f"{result.other_model} on {candidate}"
    recording = " and the recording" * bool(result.recording)
    show_verdict(result.verdict, f"{candidate} against {baseline}{recording}, {counts}")
    if result.verdict == "inconclusive" or result.incomplete:
        say(f"  {result.summary}")
    if result.tolerance:
        say(f"  With a tolerance: differences up to {result.tolerance:g} of a tensor's scale were accepted.")
    _show_defects(result.defects, names_samples=len(result.samples) > 1)
    groups = alike_findings(result)
    for first, *others in groups[:_MOST_FINDINGS]:
        say()
        _show_finding(result, result.findings[first], [result.findings[index] for index in others])
        _show_samples_of(result, first)
    if rest := groups[_MOST_FINDINGS:]:
        say()
        say(f"  And {counted(sum(map(len, rest)), 'more finding')}; the app and --json list them.")
    say()
    inherited = sum(node.status == "inherited" for node in result.nodes)
    if inherited and not any(each.ranking for each in result.findings):  # There, every node loses some of its own.
        say(f"  {inherited} later {'node only inherits' if inherited == 1 else 'nodes only inherit'} the error.")
    if result.matching:
        say(f"  Matched:    {matching_in_words(result.matching)}")
    _show_samples(result)
    _show_outputs(result)
    _show_unchecked(result)
    say(f"  Baseline:   {result.baseline.description}", dim=True)
    say(f"  Candidate:  {result.candidate.description}", dim=True)
    _show_inputs(result.inputs)
    show_notes(result.notes)
    _show_next_steps(result)


def _show_next_steps(result: Comparison) -> None:
    run = quoted(result.run)
    say(f"  See it:     onnx-debugger app {run}")
    if result.findings or result.defects:
        say(f"  Fix it:     onnx-debugger fix {run} --output fixed")
    if not result.findings:
        return
    say(f"  Report it:  onnx-debugger bundle {run} --output bug.zip")
    from ..bisection.subject import why_not_bisectable  # It brings the engine, which `--help` should not wait for.

    numbers = (index + 1 for index in range(len(result.findings)) if not why_not_bisectable(result, index))
    if number := next(numbers, None):
        say(f"  Bisect it:  onnx-debugger bisect {run}" + f" --finding {number}" * (number > 1))


def show_inspection(result: Inspection) -> None:
    opsets = ", ".join(f"{domain} {version}" for domain, version in result.opsets.items())
    say(f"{result.model}: {len(result.nodes):,} nodes, {result.parameters:,} parameters", bold=True)
    say(f"  IR version {result.ir_version}; opsets {opsets}" + (f"; from {result.producer}" if result.producer else ""))
    for label, tensors in (("Input: ", result.inputs), ("Output:", result.outputs)):
        for tensor in tensors:
            say(f"  {label}     {tensor.name}  {_type(tensor)}")
    _show_inputs(result.fed, "Fed:  ")
    say()
    show_table(("Node", "Operator", "Output", "Type"), list(_rows(result.nodes)))
    if any(out.observed for node in result.nodes for out in node.outputs):
        say("  (observed): seen in a real run, where inference left it open.", dim=True)
    elif any(out.shape is None or None in out.shape for node in result.nodes for out in node.outputs):
        say("  Give --inputs, --shape or --dim to fill in the unknown shapes from a real run.", dim=True)
    show_notes(result.notes)
    # The table may be long, so what matters most comes last, where the eye lands.
    _show_defects(result.defects)


def show_backends(infos: Sequence[BackendInfo]) -> None:
    width = min(max(len(info.spec) for info in infos), 24)  # A `python=` spec holds a whole path.
    for info in infos:
        state, colour = ("available", "green") if info.available else ("unavailable", "yellow")
        if info.self_test:
            state, colour = f"self-test {info.self_test}", "green" if info.self_test == "passed" else "red"
        lead = plain(f"{info.spec:{width}}  ", bold=True) + plain(f"{state:16}  ", fg=colour)
        say(" ".join(filter(None, (info.description, info.reason))), lead=lead)
    say()
    say("Also: ort:provider=NAME, ort-cpu:version=1.16.3, and python:module=NAME for a backend of your own.", dim=True)


def _rows(nodes: Sequence[NodeInfo]) -> Iterator[tuple[str, ...]]:
    """Indent the nodes of each body under its name."""
    entered: set[tuple[str, ...]] = {()}
    for node in nodes:
        indent = "  " * len(node.scope)
        if node.scope not in entered:
            entered.add(node.scope)
            yield f"{indent[2:]}{node.scope[-1]}:", "", "", ""
        yield from ((indent + node.name, node.op_type, out.name, _type(out)) for out in node.outputs)


def _show_finding(result: Comparison, finding: Finding, alike: Sequence[Finding]) -> None:
    numbered = enumerate(result.nodes, start=1)
    places = {node.name: (number, node) for number, node in numbered if node.scope == finding.scope}
    where, total = place_in_words(finding.scope, finding.iterations), len(result.nodes)
    if not finding.nodes:
        say("  The untouched model", bold=True)
    elif len(finding.nodes) > 1 and (finding.needs_context or (result.other_model and finding.kind != "precision")):
        named = [places[name] for name in finding.nodes if name in places]
        operators = ", ".join(node.op_type for _, node in named[:12])
        span = f"nodes {named[0][0]} to {named[-1][0]} of {total}"
        say(f"  {len(finding.nodes)} nodes together{where}: {operators} ({span})", bold=True)
    else:
        number, node = places[finding.nodes[0]]
        shapes = f"{finding.input_shapes[0]} -> " if finding.input_shapes else ""
        shapes += format_shape(node.outputs[0].shape)
        say(f'  {node.op_type} "{node.name}"{where} (node {number} of {total})    {shapes}', bold=True)
    if result.other_model and finding.other_nodes and not finding.ranking:
        say(f"  In the copy: {listed([f'{name!r}' for name in finding.other_nodes], _MOST_REASONS)}", dim=True)
    say(f"  {finding.cause}")
    if finding.ranking:
        rows = [(percent(each.error), each.tensor, each.reason, cost_in_words(each, "it")) for each in finding.ranking]
        show_table(("Cost", "Tensor or weight", "Reason", ""), rows)
    if alike:
        say(f"  {same_again(alike)}")
    if finding.ranking:
        say("  Each cost is the outputs' error with only that tensor or weight in the narrower type.", dim=True)
    elif finding.difference and finding.difference.worst_index is not None:
        say(f"  Worst element {list(finding.difference.worst_index)}: {finding.difference.detail}.")
    elif finding.difference and (finding.pattern or finding.kind != "shape"):  # Otherwise the cause gives the shapes.
        say(f"  Shape and type: {finding.difference.detail}.")
    if reach := reach_of([finding, *alike]):
        say(f"  {reach}")
    if finding.kind in ("crash", "hang"):
        say(f"  {finding.message}")
    for line in finding.workaround.splitlines():
        say(f"      {line}", fg="cyan")


def _show_samples_of(result: Comparison, index: int) -> None:
    if len(result.samples) == 1:
        return
    showing = [each for each in result.samples if index in each.findings]
    own = next(each for each in showing if each.name == result.findings[index].sample)
    others = [each.name for each in showing if each is not own]
    origin = f" ({origin_in_words(own)})" * bool(own.tried)
    say(f"  Seen in the sample {own.name}{origin}" + f", and in {listed(others, _MOST_REASONS)}" * bool(others) + ".")


def _show_samples(result: Comparison) -> None:
    """List the samples that do not agree, the worst first."""
    if len(result.samples) == 1:
        return
    say(f"  Samples:    {samples_in_words(result.samples)}")
    odd = [each for each in result.samples if each.verdict != "agree" and not each.set_aside]
    odd.sort(key=lambda each: -math.inf if each.error is None else -each.error)
    for each in odd[:_MOST_SAMPLES]:
        say(f"  Sample:     {each.name}  {_outcome(replace(each, error=None) if result.recording else each)}")
    if rest := odd[_MOST_SAMPLES:]:
        say(f"  Sample:     and {len(rest):,} more; the app and --json list them")
    if varied := [each.tried for each in result.samples if each.origin == "generated" and each.tried]:
        say(f"  Also tried: {listed(varied, _MOST_SAMPLES, '; ')}", dim=True)


def _outcome(sample: SampleResult) -> str:
    error = "" if sample.error is None else f", error {percent(sample.error)}"
    return f"{sample.verdict}{error}" + f": {sample.reason}" * bool(sample.reason)


def _show_defects(defects: Sequence[Defect], *, names_samples: bool = False) -> None:
    for defect in defects:
        say()
        say(f"  {defect.node}", lead=plain("DEFECT", bold=True, fg="red"))
        say(f"  {defect.cause}")
        if names_samples and defect.sample:
            say(f"  Seen in the sample {defect.sample}.")


def _show_outputs(result: Comparison) -> None:
    of_sample = " between the backends" * bool(result.recording) + f", in {result.sample}" * (len(result.samples) > 1)
    worst_first = sorted(result.outputs.values(), key=lambda output: -(output.error or 0))
    for output in worst_first[:_MOST_TENSORS]:
        say(f"  Output:     {output.name}  {output_text(output)}{of_sample}")
    if rest := worst_first[_MOST_TENSORS:]:
        say(f"  Output:     and {len(rest)} more, with no larger error")


def _show_unchecked(result: Comparison) -> None:
    unchecked = [node for node in result.nodes if node.status == "unchecked"]
    for reason, count in Counter(node.reason for node in unchecked).most_common(_MOST_REASONS):
        operators = list(dict.fromkeys(node.op_type for node in unchecked if node.reason == reason))
        say(f"  Unchecked:  {count} ({', '.join(operators[:6])}{', ...' * (len(operators) > 6)}): {reason}")


def _show_inputs(inputs: Sequence[InputInfo], label: str = "Input:") -> None:
    for each in inputs[:_MOST_TENSORS]:
        say(f"  {label}      {each.name}  {each.dtype} {format_shape(each.shape)}, {each.origin}", dim=True)
    if len(inputs) > _MOST_TENSORS:
        say(f"  {label}      and {len(inputs) - _MOST_TENSORS} more", dim=True)


def show_verdict(verdict: Verdict, headline: str) -> None:
    say(f"  {headline}", lead=plain(verdict.upper(), bold=True, fg=_VERDICT_COLOURS[verdict]))


def show_notes(notes: Sequence[str]) -> None:
    for note in notes:
        say(f"  Note:       {note}")


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Pad by hand: Rich's tables cut long names short, and take seconds over thousands of rows."""
    widths = [min(max(map(len, column)), 48) for column in zip(header, *rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
    say(lines[0], bold=True)
    for line in lines[1:]:
        say(line)


def _type(tensor: TensorInfo) -> str:
    return f"{tensor.dtype or '?'} {format_shape(tensor.shape)}" + (" (observed)" if tensor.observed else "")
