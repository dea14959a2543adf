"""The releases that a bisection tried, and its answer."""

from markupsafe import Markup

from ...store.bisections import Bisection, TriedRelease
from .. import markup, palette
from ..markup import tag


def headline(bisection: Bisection, hint: str | None = None) -> Markup:
    parts = tag("span.text", bisection.summary), tag("span.muted", hint)
    return markup.tinted("div.notice.row.bisection", palette.BLUE, *parts, role="status")


def show(bisection: Bisection) -> None:
    rows = (
        (
            tag("span.release", each.version),
            markup.badge(palette.RELEASES[each.result], each.result),
            tag("span.text", tag("strong", _part_of(each, bisection)), each.evidence),
        )
        for each in bisection.tried
    )
    title = f"{bisection.runtime}: {len(bisection.tried)} of {bisection.available} releases tried"
    markup.show(
        headline(bisection), markup.table(title, (), rows), *(tag("div.muted", note) for note in bisection.notes)
    )


def _part_of(release: TriedRelease, bisection: Bisection) -> str:
    """Only the summary says which release broke or fixed it, since that may be a skipped one."""
    parts = (
        (bisection.broken_in, "First seen bad. "),
        (bisection.fixed_in, "First seen good again. "),
        (bisection.release, "The run used it. "),
    )
    return "".join(words for version, words in parts if version == release.version)
