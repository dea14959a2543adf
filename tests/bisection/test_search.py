"""The search over releases, against trying every one."""

from hypothesis import given, settings
from hypothesis import strategies as st

from onnx_debugger.bisection.search import boundary, search, ways_from

quick = settings(max_examples=120, derandomize=True, deadline=None, database=None)


@st.composite
def histories(draw, skips):
    """Good releases, bad ones and good ones again. Some are skipped, and the oldest cannot read the model."""
    before, bad, after = (draw(st.integers(least, 150)) for least in (0, 1, 0))
    results = ["good"] * before + ["bad"] * bad + ["good"] * after
    start = draw(st.integers(before, before + bad - 1))
    for outward in ways_from(start, len(results)):
        for position in draw(skips(outward[1:])) if outward[1:] else ():
            results[position] = "skipped"
    too_old = draw(st.integers(0, start))
    results[:too_old] = ["too old"] * too_old
    return results, start, draw(st.sets(st.integers(0, len(results) - 1)))


def one_long_run(positions):
    return st.lists(st.integers(0, len(positions)), min_size=2, max_size=2).map(lambda at: positions[min(at) : max(at)])


def a_few(positions):
    return st.sets(st.sampled_from(positions), max_size=len(positions).bit_length() // 2)


def any_at_all(positions):
    return st.sets(st.sampled_from(positions)) | one_long_run(positions) | st.just(positions[::2])


def searched(results, start, installed=()):
    tested = []
    found = search(len(results), start, lambda position: tested.append(position) or results[position], installed)
    assert len(tested) == len({*tested} - {start})
    return [boundary(outward, found)[::2] for outward in ways_from(start, len(results))], tested


@quick
@given(histories(one_long_run) | histories(a_few))
def test_it_finds_what_trying_every_release_finds(history):
    results, start, _ = history
    bad, good = ([at for at, each in enumerate(results) if each == wanted] for wanted in ("bad", "good"))
    older, newer = [at for at in good if at < start], [at for at in good if at > start]
    assert searched(*history)[0] == [(bad[0], max(older, default=None)), (bad[-1], min(newer, default=None))]


@quick
@given(histories(any_at_all))
def test_installs_grow_with_the_logarithm_however_many_are_skipped(history):
    results, _, installed = history
    assert len({*searched(*history)[1]} - installed) <= 6 * len(results).bit_length()


@quick
@given(st.lists(st.sampled_from(["good", "bad", "skipped"]), max_size=40), st.data())
def test_a_fault_that_comes_and_goes_gets_a_true_boundary(others, data):
    start = data.draw(st.integers(0, len(others)))
    results = [*others[:start], "bad", *others[start:]]
    ends, tested = searched(results, start)
    assert len(results) - 1 in (start, *tested)
    for bad, good in ends:
        assert results[bad] == "bad"
        assert good is None or results[good] == "good"


def test_a_long_history_takes_few_tries():
    results = ["skipped"] * 400 + ["good"] * 100 + ["bad"] * 300 + ["skipped"] * 100 + ["good"] * 124
    ends, tested = searched(results, 600)
    assert ends == [(500, 499), (799, 900)]
    assert len(tested) <= 30


def test_installed_releases_go_first():
    results = ["good"] * 9 + ["bad"] * 50 + ["good"] * 5
    assert {*searched(results, 40, installed={8, 9, 58, 59, 63})[1]} == {8, 9, 58, 59, 63}
