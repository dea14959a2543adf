"""Templates, in which text from a model stays text."""

import functools
import html
import re

import jinja2


def visible(text: object) -> str:
    """Spell out line breaks, escape codes and the other characters that do not print."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.rstrip().split("\n")))


def markdown(text: object) -> str:
    """Return one line that Markdown shows as it is. An underscore within a word means nothing there."""
    escaped = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", visible(text))
    return html.escape(escaped, quote=False)


def fenced(text: str, language: str = "text") -> str:
    """Return a code block, with a fence that nothing inside it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{visible_lines(text)}\n{fence}"


def template(package: str, name: str) -> jinja2.Template:
    """Return a template from the `templates` folder of one of our packages, such as `bundle`."""
    return _templates_of(package).get_template(f"{name}.jinja")


def template_of(source: str) -> jinja2.Template:
    return _TEMPLATES.from_string(source)


@functools.cache
def _templates_of(package: str) -> jinja2.Environment:
    return _TEMPLATES.overlay(loader=jinja2.PackageLoader(f"{__package__}.{package}"))


_TEMPLATES = jinja2.Environment(
    autoescape=jinja2.select_autoescape(["html.jinja"], default_for_string=False),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"visible": visible, "lines": visible_lines, "md": markdown, "fenced": fenced, "py": ascii}
