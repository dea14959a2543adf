"""Small inputs whose right answer is known. Each `case.json` has the command, and the answer in words and as checks."""

import json
from pathlib import Path

import pytest
from support import command, require

HERE = Path(__file__).parent


@pytest.mark.parametrize("folder", sorted(path.parent for path in HERE.glob("*/case.json")), ids=lambda path: path.name)
def test_the_answer_is_right(folder, tmp_path):
    case = json.loads((folder / "case.json").read_text())
    arguments = case["command"].split()
    require(*(each for each in arguments if each == "openvino" or "version=" in each))
    environment = {"PYTHONPATH": str(HERE), "FAULT": case.get("fault", "")}
    done = command(*arguments, "--json", "--out", tmp_path / "run", cwd=folder, env=environment)

    assert done.returncode in (case["exit"] if isinstance(case["exit"], list) else [case["exit"]]), done.stderr
    result = json.loads(done.stdout)
    findings = result["findings"]
    words = " ".join([*(each["cause"] for each in findings), *result["notes"]])
    assert case.get("says", "") in words
    assert "never_says" not in case or case["never_says"] not in words
    assert "nodes" not in case or [each["nodes"] for each in findings] == [case["nodes"]]
    assert "defect" not in case or [each["node"] for each in result["defects"]] == [case["defect"]]
    assert "right_side" not in case or not {case["right_side"], "both"} & {each["wrong_side"] for each in findings}
