"""What holds of all explorers."""

import functools
import inspect
import json
import random
import re

import polars as pl
import pytest

import icmodel as ic
from icmodel.charts import names
from icmodel.costs.ownership import Terms
from icmodel.widgets._kit.explorer import Explorer
from tests.depth import THOROUGH, sampled
from tests.widgets.driving import (
    download,
    enter_in,
    evaluate,
    page,
    press,
    tab,
    text_of,
)

SMALL = ic.Cluster("dgx-h100", 2)
# Small jobs for the explorers that search.
ARGUMENTS = {
    "decision": {"clusters": {"a": SMALL, "b": SMALL.replace(network="roce-100")}, "model": "gpt2"},
    "best_plans": {"cluster": SMALL, "model": "gpt2"},
    "serving_frontier": {
        "clusters": {"a": SMALL, "b": ic.Cluster("pcie-l40s")},
        "model": "llama3-70b",
        "precision": "fp8",
    },
    "two_sites": {"model": "gpt2", "seq_len": 1024, "nodes": 4},
    "training_scale": {"model": "gpt2", "nodes": 2},
}
# In the default run only, where its notebook still shows it at full size.
SMALLER = {"expert_parallel": {"model": "gpt-oss-20b", "nodes": 4, "global_batch": 64, "tp": 1}}
NAMES = sorted(set(ic.widgets.__all__) - {"show", "table", "example_traces"})
EVERY = pytest.mark.parametrize("name", NAMES)
# For tests that need many answers. The quick ones have a search, files and linked controls.
EVERY_IF_THOROUGH = pytest.mark.parametrize(
    "name", sampled(NAMES, quick=["best_plans", "collectives", "diagnosis", "spine_leaf"])
)
WORKING_NOTES = r"the usual|not opened|uncited|\((?:e?s)\)|\b[a-z_]+=|\b[a-z]+_[a-z]+\b"
BAD_NUMBERS = r"\bnan\b|\binf\b|\de[-+]\d|\bNone\b"


def build(name):
    arguments = ARGUMENTS if THOROUGH else ARGUMENTS | SMALLER
    return getattr(ic.widgets, name)(**arguments.get(name, {}))


untouched = functools.cache(build)  # for tests that only read it: its widgets are closed


def assert_same(first, second):
    if isinstance(first, pl.DataFrame):
        assert first.equals(second)
    else:
        assert repr(first) == repr(second)


def chart_words(spec):
    if isinstance(spec, dict):
        for key, value in spec.items():
            if key in ("series", "name", "title", "text") and isinstance(value, str):
                yield value
            else:
                yield from chart_words(value)
    elif isinstance(spec, list):
        for item in spec:
            yield from chart_words(item)


def assert_reads_well(text):
    assert not re.findall(WORKING_NOTES, text), text
    assert not re.findall(BAD_NUMBERS, text), text
    own_names = {"fibre", "gpt-oss-20b", "gpt-oss-120b", "torchtitan", *ic.table("instances")["id"]}
    ids = set(names._names()) - own_names
    assert not set(re.findall(r"[\w.-]*\w", text)) & ids, text


@EVERY
def test_the_python_tab_gives_the_same_answer(name):
    explorer = untouched(name)
    assert explorer.view, explorer.message
    rebuilt = evaluate(explorer.code)
    assert (rebuilt.message, rebuilt.code) == (explorer.message, explorer.code)
    assert rebuilt.view.chart == explorer.view.chart
    assert_same(evaluate(explorer.view.call), explorer.result)


@EVERY
def test_every_control_is_a_keyword(name):
    keywords = set(inspect.signature(getattr(ic.widgets, name)).parameters) - {"cluster_fields"}
    form = untouched(name)._state.form
    assert set(form.fields) | set(form.arguments) == keywords


@EVERY
def test_every_tab_and_download_works_and_speaks_in_names(name):
    explorer = build(name).pin()
    shown = page(explorer)
    texts = [shown["words"]]
    texts += chart_words(shown["chart"])
    for row in shown["rows"]:
        texts += [row["label"], *(row["options"] if row["type"] == "choice" else ())]
    texts += [tab(explorer, key) for key in shown["tabs"]]
    for text in texts:
        assert_reads_well(re.sub(r"\S*/\S*|\bNone\b", "", text_of(text)))  # but for addresses
    assert download(explorer, "csv").count("\n") > 2
    for number in range(len(explorer.view.downloads)):
        assert download(explorer, str(number))


def entries_for(row):
    if row["type"] == "tick":
        return [row["text"] == "no"]
    if row["options"]:
        return [each for each in (row["options"][0], row["options"][-1]) if each != row["text"]]
    return ["nonsense"] if row["type"] == "text" else []


@EVERY_IF_THOROUGH
def test_both_ends_of_every_control_give_a_chart_or_a_message(name):
    explorer = build(name)
    first = explorer.message
    rows = page(explorer)["rows"]
    for row in rows[::4] if name in ARGUMENTS else rows:
        for entry in entries_for(row):
            enter_in(explorer, row, entry)
            shown = page(explorer)
            assert shown["chart"] or shown["alarming"], (row["label"], entry)
            assert explorer.result is not None or shown["chart"] is None
            assert_reads_well(explorer.message)
            json.dumps(shown, allow_nan=False)
            explorer._state = explorer._new_state(explorer._given)
            explorer._controls.update(explorer._state.form)
    press(explorer, "Reset")
    assert explorer.message == first


def random_entry(row, chance):
    if row["type"] == "tick":
        return row["text"] == "no"
    if row["type"] == "button":
        return True
    # The low stops, so that searches stay quick.
    return chance.choice(row["options"][: None if row["type"] == "choice" else 5])


def assert_one_answer(explorer):
    """The page, a fresh explorer from its code, the plain call and the report agree."""
    rebuilt = evaluate(explorer.code)
    assert rebuilt.code == explorer.code
    assert (rebuilt.result is None) == (explorer.result is None), explorer.code
    if explorer.result is None:
        return
    assert (rebuilt.message, rebuilt.view.figures) == (explorer.message, explorer.view.figures)
    assert_same(evaluate(explorer.view.call), explorer.result)
    for number, each in enumerate(explorer.view.downloads):
        if each.file_name.endswith(".html") and "faster_links" not in explorer.view.call:
            call = re.sub(r"^[\w.]+", "ic.charts.report", explorer.view.call)
            tables = [
                re.search(r"(?s)<table.*?</table>", report)[0]
                for report in (download(explorer, str(number)), evaluate(call))
            ]
            assert tables[0] == tables[1]


@EVERY_IF_THOROUGH
@pytest.mark.parametrize("seed", sampled(range(4), quick=[0]))
def test_one_question_has_one_answer_after_any_edits(name, seed):
    chance = random.Random(f"{name} {seed}")
    explorer = build(name)
    assert_one_answer(explorer)
    for _ in range(2):
        for _ in range(3):
            rows = page(explorer)["rows"]
            usable = [row for row in rows if row["options"] or row["type"] in ("tick", "button")]
            if not usable:
                return
            # The first rows are those that people use most.
            [row] = chance.choices(usable, [1 if each["more"] else 4 for each in usable])
            enter_in(explorer, row, random_entry(row, chance))
        if not explorer._state.form.refusals:
            assert_one_answer(explorer)


@EVERY
def test_an_explorer_has_the_defaults_of_its_function(name):
    """Where the function has no default, or None, an explorer may start from an example."""
    called = re.match(r"\[?\s*([\w.]+)", untouched(name).view.call)[1]
    defaults = {
        key: each.default
        for owner in (ic.Plan, ic.Deployment, Terms, evaluate(called))
        if owner is not ic.Deployment or called == "ic.inference"
        for key, each in inspect.signature(owner).parameters.items()
    }
    for key, each in inspect.signature(getattr(ic.widgets, name)).parameters.items():
        usual = defaults.get(key)
        if isinstance(usual, int | float | str) and each.default is not None and key != "topic":
            assert each.default == usual, key


@EVERY
def test_every_keyword_is_a_trait_that_takes_its_own_value_back(name):
    explorer = build(name)
    keywords = list(explorer._state.form.keywords)
    assert not [key for key in keywords if hasattr(Explorer, key)]
    code = explorer.code
    for key in keywords:
        assert explorer.has_trait(key)
        setattr(explorer, key, getattr(explorer, key))
    assert explorer.code == code


@EVERY_IF_THOROUGH
def test_its_code_is_read_back_without_being_run(name):
    explorer = build(name).pin()
    restored = build(name)
    restored._restore(explorer.code)
    assert (restored._unread, restored.code) == (None, explorer.code)
