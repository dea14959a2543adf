"""What `fix` did, what that costs, and what else it tried."""

from collections.abc import Sequence

import streamlit as st
from markupsafe import Markup

from ...store.fixes import AppliedRemedy, Fix, Measures
from ...store.summary import MEASURES, measures_in_words
from ...text import counted, listed
from .. import components, markup, palette
from ..figures.trade_offs import trade_offs_figure
from ..markup import tag

_MOST_SAMPLES = 6


def headline(fix: Fix, hint: str | None = None) -> Markup:
    look = palette.CURED if fix.cured else palette.NOT_CURED
    parts = markup.badge(look, "cured" if fix.cured else "not cured"), tag("span.text", fix.summary)
    return markup.tinted("div.notice.row.fix", look.colour, *parts, tag("span.muted", hint), role="status")


def table(title: str, remedies: Sequence[AppliedRemedy]) -> Markup | None:
    rows = [(tag("strong", each.kind), tag("span.text", each.description)) for each in remedies]
    return markup.table(title, (), rows) if rows else None


def show(fix: Fix) -> None:
    checked = f" It was checked on {counted(len(fix.samples), 'sample')}: {listed(fix.samples, _MOST_SAMPLES)}."
    markup.show(
        table("Remedies", fix.remedies),
        _measures(fix.before, fix.after) if fix.before and fix.after else None,
        tag("div.muted", "run.py uses ", markup.name(fix.spec), ".", checked) if fix.cured else None,
        *(tag("div.muted", note) for note in fix.notes),
    )


def _measures(before: Measures, after: Measures) -> Markup:
    rows = zip(MEASURES, measures_in_words(before), measures_in_words(after), strict=True)
    return markup.table("The whole model", ("", "Before", "After"), rows)


def show_widening(fix: Fix) -> None:
    if not (widening := fix.widening):
        return
    title = f"In float32: {len(widening.names):,} of {counted(widening.total, widening.unit)}"
    markup.show(tag("h2.heading", title), markup.folded("\n".join(widening.names), listed(widening.names, 3)))
    if widening.trade_offs:
        figure = trade_offs_figure(widening, fix.tolerance)
        components.plot("trade-offs", figure, label="Error against precision", height="260px")
    markup.show(tag("h3.subheading", "To convert the original with this list"))
    st.code(widening.converter_lines, language="python", wrap_lines=True, height=240)


def show_attempts(fix: Fix) -> None:
    if fix.tried:
        rows = ((tag("strong", each.kind), each.description, each.outcome) for each in fix.tried)
        attempts = markup.table("", ("Kind", "Remedy", "What came of it"), rows)
        title = tag("summary", f"{'Also tried' if fix.cured else 'What was tried'}: {len(fix.tried):,}")
        markup.show(tag("details.attempts", title, attempts, **({} if fix.cured else {"open": ""})))
