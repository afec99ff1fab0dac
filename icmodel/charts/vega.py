"""Vega for the browser, so that charts draw without the internet, and pictures without one.

vl-convert's JavaScript engine reserves over 40 GB of address space, and aborts the process that is
refused it. So under a limit, as login nodes set with ``ulimit -v``, it runs in a child process.
"""

import base64
import contextlib
import functools
import json
import re
import subprocess
import sys
import warnings
from typing import Any

import altair as alt
import platformdirs
import vl_convert

from icmodel.charts.figure import Spec
from icmodel.core import files
from icmodel.core.errors import InputError

_VEGA_LITE_5 = "application/vnd.vegalite.v5+json"  # the newest that JupyterLab draws
_EXPORTS = "globalThis.icmodelVegaEmbed = vegaEmbed;"
_NOT_DRAWN = "The chart is left out: drawing it needs more address space than ulimit -v allows."
_NOTE_AS_SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="640" height="32">'
    f'<text y="20" font-family="sans-serif" font-size="14">{_NOT_DRAWN}</text></svg>'
)
_NOTE_AS_SCRIPT = (
    f"globalThis.icmodelVegaEmbed = async () => {{ throw new Error({json.dumps(_NOT_DRAWN)}); }};"
)
_CHILD = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
import vl_convert
made = getattr(vl_convert, sys.argv[1])(sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(made.encode() if isinstance(made, str) else made)
"""
# As JSON writes them. An escaped backslash is matched so that it starts no other escape.
_NOT_IN_XML = re.compile(
    r"(?P<backslash>\\\\)|\\[bf]|\\u00[01][0-9a-f]|[\ud800-\udfff\ufffe\uffff]"
)

_aborted: set[tuple[str, int]] = set()  # conversions, each with the limit under which it died


@functools.cache
def bundle() -> str:
    """The JavaScript of Vega and Vega-Lite. Building it takes seconds, so it is kept on disk."""
    folder = platformdirs.user_cache_path("icmodel")
    kept = folder / f"vega-{vl_convert.__version__}.js"  # type: ignore[attr-defined]
    with contextlib.suppress(OSError):
        return kept.read_text(encoding="utf-8")
    script = _converted("javascript_bundle", _EXPORTS)
    if script is None:
        return _NOTE_AS_SCRIPT
    with contextlib.suppress(OSError, InputError):  # a home that cannot be written is only slower
        folder.mkdir(parents=True, exist_ok=True)
        files.write_text(kept, script.decode())
    return script.decode()


def draw_offline() -> None:
    """Have a notebook draw Altair's charts without the internet, unless its user chose a renderer.

    A renderer holds for all charts, so it also serves those that are layered from icmodel's.
    """
    is_in_notebook = "ipykernel" in sys.modules
    if is_in_notebook and alt.renderers.active == "default":
        alt.renderers.register("icmodel", _offline_bundle)
        alt.renderers.enable("icmodel")


def _offline_bundle(chart: Spec, **options: object) -> dict[str, Any]:
    """The chart for JupyterLab's own Vega, and a picture for where that is absent."""
    bundle: dict[str, Any] = {
        _VEGA_LITE_5: {key: each for key, each in chart.items() if key != "$schema"},
        "text/plain": "<Altair chart>",
    }
    if drawn := picture(chart):
        bundle["image/png"] = base64.b64encode(drawn).decode()
    return bundle


def picture(chart: Spec) -> bytes | None:
    """A chart as a PNG, or None where the address space is too limited to draw it."""
    return _converted("vegalite_to_png", _as_json(chart))


def svg(chart: Spec) -> str:
    """A chart as an SVG. Where the address space is too limited, one that says so."""
    drawn = _converted("vegalite_to_svg", _as_json(chart))
    return _NOTE_AS_SVG if drawn is None else drawn.decode()


def _as_json(chart: Spec) -> str:
    """The chart as JSON, without the characters that XML forbids: vl-convert aborts on them."""
    text = json.dumps(chart, ensure_ascii=False)
    return _NOT_IN_XML.sub(lambda match: match["backslash"] or " ", text)


def _converted(conversion: str, text: str) -> bytes | None:
    """What the function of vl-convert with this name makes of `text`; None if it has no room."""
    limit = _address_space_limit()
    if limit is None:
        made: str | bytes = getattr(vl_convert, conversion)(text)
        return made.encode() if isinstance(made, str) else made
    if (conversion, limit) in _aborted:
        return None
    with contextlib.suppress(OSError):  # the limit may leave no room for a child either
        child = subprocess.run(
            [sys.executable, "-P", "-c", _CHILD, conversion],
            input=text.encode(),
            capture_output=True,
            check=False,
        )
        if child.returncode == 0:
            return child.stdout
        if child.returncode < 0:
            _aborted.add((conversion, limit))
    warnings.warn(
        f"Saved pages will lack their charts: drawing them failed under ulimit -v {limit // 1024}. "
        "Run where the address space is not limited, such as on a compute node.",
        stacklevel=2,
    )
    return None


def _address_space_limit() -> int | None:
    """The bytes of address space that this process may reserve, or None for any number."""
    if sys.platform == "win32":
        return None
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit
