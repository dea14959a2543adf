"""A sweep as JUnit XML: a test case for each model."""

import re
from xml.etree import ElementTree

from .results import ModelResult, Sweep

# XML 1.0 cannot hold these, even as references.
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(sweep: Sweep) -> bytes:
    """A model that was not judged is an error and not a skip, which CI would show as a pass."""
    title, counts = f"{sweep.candidate.spec} against {sweep.baseline.spec}", sweep.counts
    root = ElementTree.Element("testsuites")
    suite = _add(
        root,
        "testsuite",
        name=title,
        tests=len(sweep.models),
        failures=counts.get("diverges", 0),
        errors=counts.get("inconclusive", 0) + counts.get("unreadable", 0),
        skipped=0,
        time=f"{sum(model.seconds for model in sweep.models):.3f}",
        timestamp=sweep.created,
    )
    properties = _add(suite, "properties")
    _add(properties, "property", name="baseline", value=sweep.baseline.description)
    _add(properties, "property", name="candidate", value=sweep.candidate.description)
    for model in sweep.models:
        case = _add(suite, "testcase", classname=title, name=model.name, time=f"{model.seconds:.3f}")
        if model.verdict == "agree":
            _add(case, "system-out", _details(model))
        else:
            tag = "failure" if model.verdict == "diverges" else "error"
            _add(case, tag, _details(model), type=model.verdict, message=model.summary)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)


def _details(model: ModelResult) -> str:
    findings = [
        f"{finding.kind} at {', '.join(finding.nodes) or 'no node'}: {finding.cause}" for finding in model.findings
    ]
    return "\n".join([model.summary, *findings, *([f"Run: {model.run}"] if model.run else [])])


def _add(parent: ElementTree.Element, tag: str, text: str = "", **attributes: object) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag, {key: _text(value) for key, value in attributes.items()})
    element.text = _text(text)
    return element


def _text(value: object) -> str:
    return _NOT_XML.sub(lambda match: ascii(match.group())[1:-1], str(value))
