"""A remedy is offered only if it cures the untouched model. Every fault here is simulated."""

import numpy as np
import pytest
from method.fake import Fakes, failing, only_if, scaled
from support import build, chain

UNSEEN = "cures it when cut out, but was not seen to cure the whole model"


@pytest.fixture
def fakes(tmp_path):
    return Fakes(tmp_path)


def unless_off(*passes, fault=scaled):
    return only_if(lambda step: not set(passes) <= set(step.disabled_optimizers), fault)


def in_whole_model(fault, otherwise, last="n5"):
    return lambda step: (fault if {"n0", last} <= step.together and not step.is_exposed else otherwise)(step)


def passes(remedies):
    return [name for each in remedies for name in each.parameters["optimizers"]]


@pytest.mark.parametrize("needed", [["Fuse"], ["Share"], ["Fuse", "Share"]])
@pytest.mark.parametrize("fault", [scaled, failing("error")])
def test_the_passes_are_those_that_cure_the_model_whatever_cures_the_cut(fakes, needed, fault):
    faults = {"n2": in_whole_model(unless_off(*needed, fault=fault), unless_off("Fuse", fault=fault))}
    (finding,) = fakes.compare(chain(6), faults).findings
    assert (passes(finding.remedies), list(finding.optimizers)) == (needed, needed)
    assert passes(finding.cut_remedies) == ["Fuse"]
    assert f"turning off {' and '.join(needed)} cures the whole model" in finding.cause


def test_passes_that_cure_only_the_cut_are_named_but_are_no_remedy(fakes):
    (finding,) = fakes.compare(chain(6), {"n2": in_whole_model(scaled, unless_off("Fuse"))}).findings
    assert (finding.remedies, finding.workaround, finding.optimizers) == ((), "", ("Fuse",))
    assert f"turning off Fuse {UNSEEN}" in finding.cause


def test_several_findings_share_the_remedy_that_cures_them_together(fakes):
    first, second = fakes.compare(chain(6), {"n1": unless_off("Fuse"), "n4": unless_off("Share")}).findings
    assert passes(first.remedies) == passes(second.remedies) == ["Fuse", "Share"]
    assert (first.optimizers, second.optimizers) == (("Fuse",), ("Share",))


def test_no_remedy_is_offered_while_another_finding_keeps_the_model_wrong(fakes):
    first, second = fakes.compare(chain(6), {"n1": unless_off("Fuse"), "n4": scaled}).findings
    assert (first.remedies, second.remedies, UNSEEN in first.cause) == ((), (), True)


def test_sides_that_agree_again_are_not_cured_if_they_share_a_mistake(fakes):
    x, shared = np.ones((4, 16), np.float32), {"n0": scaled}
    sides = {"faults": shared | {"n2": unless_off("Fuse")}, "baseline": {"faults": shared}}
    expected = {"t1": np.sin(x), "t3": np.sinh(-np.sin(x))}
    findings = fakes.compare(chain(3), **sides, inputs={"t0": x}, expected=expected).findings
    assert [(each.optimizers, each.remedies) for each in findings] == [(("Fuse",), ()), ((), ())]


def test_a_model_that_was_right_all_along_is_not_called_cured(fakes):
    model = build("g (float[4] x) => (int64[1] y) { [sin] s = Sin(x) [shape] y = Shape(s) }")
    (finding,) = fakes.compare(model, {"sin": unless_off("Fuse")}).findings
    assert (finding.reaches_outputs, finding.remedies, finding.optimizers) == (False, (), ("Fuse",))


@pytest.mark.parametrize("is_curable", [True, False])
def test_a_fault_of_later_runs_is_cured_only_if_the_models_later_runs_are(fakes, is_curable):
    def later(fault):
        return only_if(lambda step: len(step.earlier) >= 2, fault)

    of_model = unless_off("Fuse") if is_curable else scaled
    (finding,) = fakes.compare(chain(6), {"n2": later(in_whole_model(of_model, unless_off("Fuse")))}).findings
    assert (finding.pattern, passes(finding.remedies)) == ("later run", ["Fuse"] * is_curable)
