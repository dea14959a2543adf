"""What the terminal and the app both say of a result, in the same words."""

from collections import Counter
from collections.abc import Sequence

from ..text import counted, percent
from .fixes import Measures
from .results import Comparison, Cost, Finding, Matching, NodeResult, OutputResult, SampleResult

_MOST_NAMES = 4
MEASURES = ("Largest error", "One run", "Size")


def coverage(checked: int, nodes: Sequence[NodeResult]) -> str:
    """Return how many nodes were checked, and how many were not."""
    unchecked, kept = sum(node.status == "unchecked" for node in nodes), sum(node.kept_on_cpu for node in nodes)
    share = "all" if kept == unchecked else f"{kept} of them"
    by_design = f", {share} shape arithmetic that stays on the CPU by design" * bool(kept)
    return f"{counted(checked, 'node')} checked" + f", {unchecked} unchecked{by_design}" * bool(unchecked)


def place_in_words(scope: Sequence[str], iterations: Sequence[int] = ()) -> str:
    """Return words to follow a node's name, such as ` in iteration 3 of "loop"`. The main graph has none."""
    counts, places = iter(iterations), []
    for node, attribute in zip(scope[::2], scope[1::2], strict=True):
        iteration = next(counts, None) if attribute == "body" else None
        part = f"the {attribute}" if iteration is None else f"iteration {iteration}"
        places.append(f' in {part} of "{node}"')
    return ",".join(reversed(places))


def alike_findings(result: Comparison) -> list[list[int]]:
    """Return the indices of the findings, with those of the same operators and cause together."""
    operators = {(node.scope, node.name): node.op_type for node in result.nodes}
    groups: dict[object, list[int]] = {}
    for index, each in enumerate(result.findings):
        cause = each.kind, each.diagnosis and each.diagnosis.id, each.pattern, each.wrong_side, each.optimizers
        named = tuple(operators.get((each.scope, name)) for name in each.nodes)
        groups.setdefault((named or index, cause), []).append(index)
    return list(groups.values())


def same_again(others: Sequence[Finding]) -> str:
    names = ", ".join(f'"{each.nodes[0]}"' for each in others[:_MOST_NAMES])
    return f"The same at {counted(len(others), 'more place')}: {names}{', ...' if others[_MOST_NAMES:] else '.'}"


def reach_of(findings: Sequence[Finding]) -> str:
    if any(each.reaches_outputs for each in findings):
        return "It reaches the model's outputs."
    return "It reaches no output, for these inputs." * all(each.reaches_outputs is False for each in findings)


def output_text(output: OutputResult) -> str:
    if output.kind == "identical":
        return "identical"
    if output.kind == "shape":
        return output.detail
    return "differs" if output.error is None else f"error {percent(output.error)}"


def cost_in_words(cost: Cost, what: str = "") -> str:
    """Return why a tensor or a weight loses precision. `what` stands for its name."""
    what = what or "the weight " * cost.is_weight + f"'{cost.tensor}'"
    low, high = cost.extremes or (0, 0)
    held = f"{cost.limits[0]:.4g} to {cost.limits[1]:.4g}" if cost.limits else "less"
    steps = f"steps of {cost.step:.3g}" if cost.step else "its steps"
    channels = f"channel{'s' * (len(cost.channels) > 1)} {', '.join(map(str, cost.channels))} of axis {cost.axis}"
    match cost.reason:
        case "overflow":
            peak, top = max(-low, high), cost.limits[1] if cost.limits else 0
            how = f"reaches {peak:.3g}" if peak > top else "overflows on the way"
            return f"{what} {how}, and {cost.dtype} ends at {top:.5g}"
        case "underflow":
            return f"{what} has values too small for {cost.dtype}"
        case "clipping":
            return f"{what} runs from {low:.4g} to {high:.4g}, and is clipped to {held}"
        case "outlier channel":
            stretch = "stretch" if cost.channels[1:] else "stretches"
            return f"in {what}, the outlying {channels} {stretch} the range to {held}, in {steps}"
        case "shared scale":
            return f"in {what}, the small {channels} and values up to {max(-low, high):.4g} share {steps}"
        case "rounding":
            return f"{what} is rounded to {cost.dtype}" + f", in {steps}" * bool(cost.step)


def matching_in_words(matching: Matching) -> str:
    """Return how much of each of two models was matched."""
    largest = max((len(nodes) for each in matching.regions for nodes in (each.core, each.other_core)), default=0)
    text = f"{matching.matched:,} of the original's {counted(matching.tensors, 'tensor')}"
    text += f" and of the copy's {matching.other_tensors:,}"
    if largest <= 1 or matching.matched >= max(matching.tensors, matching.other_tensors):
        return f"{text}."
    return f"{text}. The others were judged inside regions of up to {counted(largest, 'node')}."


def samples_in_words(samples: Sequence[SampleResult]) -> str:
    """Return how the samples came out, and how closely they were looked at."""
    counts = Counter("set aside" if each.set_aside else each.verdict for each in samples)
    words = {"diverges": ("diverges", "diverge"), "agree": ("agrees", "agree")}
    words |= {each: (f"is {each}", f"are {each}") for each in ("inconclusive", "set aside")}
    verdicts = ", ".join(f"{counts[key]:,} {each[counts[key] > 1]}" for key, each in words.items() if counts[key])
    examined = sum(each.examined for each in samples)
    if examined == len(samples):
        return f"{verdicts}. Each was compared node by node."
    return f"{verdicts}. {examined:,} compared node by node, and {len(samples) - examined:,} by the outputs alone."


def origin_in_words(sample: SampleResult) -> str:
    origin = {"given": "given", "generated": "generated", "hunted": "made up by the hunt"}[sample.origin]
    return origin + f", with {sample.tried}" * bool(sample.tried)


def measures_in_words(measures: Measures) -> tuple[str, str, str]:
    """Return each of `MEASURES`, before or after a fix."""
    error = "it fails" if measures.error is None else percent(measures.error) if measures.error else "0"
    seconds = "it fails" if measures.seconds is None else f"{float(f'{1000 * measures.seconds:.3g}'):,g} ms"
    return error, seconds, counted(measures.size, "byte")
