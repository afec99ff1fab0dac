"""Use an explorer's stock widgets as its page does, without a browser."""

import dataclasses
import html
import re

import icmodel as ic


def ask(explorer, kind, **message):
    """Deliver a request of the page's script, and return the kernel's reply with its buffers."""
    replies = []
    explorer._bridge.send = lambda reply, buffers=None: replies.append((reply, buffers))
    explorer._reply(None, {"type": kind, "ticket": "t", **message}, [])
    return replies[-1]


def page(explorer):
    """What is on the screen, once the explorer is drawn."""
    ask(explorer, "open")
    shown = explorer._state.page
    figure = explorer._answer.chart.figure
    return {
        "rows": [dataclasses.asdict(row) | {"key": key} for key, row in shown.form.rows()],
        "words": explorer._answer.words.value,
        "alarming": "ic-alarming" in explorer._answer.words.value,
        "panel": explorer._answer.panel.value,
        "notice": shown.form.notice,
        "chart": figure and figure["template"] | {"datasets": figure["data"]},
        "pins": shown.pin_names,
        "tabs": shown.tabs(),
    }


def drawn(chart, dataset=""):
    """The rows of a chart's datasets, or of those whose names start so."""
    return [
        row for name, rows in chart["datasets"].items() if name.startswith(dataset) for row in rows
    ]


def row(explorer, label):
    [found] = [each for each in page(explorer)["rows"] if each["label"] == label]
    return found


def notes(explorer):
    """The sentences that stand among the controls."""
    return " ".join(each["text"] for each in page(explorer)["rows"] if each["type"] == "note")


def control(explorer, label):
    return explorer._controls.by_key[row(explorer, label)["key"]]


def enter(explorer, label, entry):
    """Type into a box or choose from a list. For files: {"paste": text}, {"remove": 0}, ..."""
    return enter_in(explorer, row(explorer, label), entry)


def enter_in(explorer, row, entry):
    widgets = explorer._controls.by_key[row["key"]]
    if row["type"] == "button":
        widgets.widget.click()
    elif row["type"] == "files":
        widgets._enter(entry)
    else:
        getattr(widgets, "_box", widgets.widget).value = entry
    return explorer


def upload(explorer, label, files):
    button = control(explorer, label).widget.children[0].children[1]
    button._receive(None, {"type": "start", "names": list(files)}, [])
    for position, content in enumerate(files.values()):
        data = content.encode() if isinstance(content, str) else content
        button._receive(None, {"type": "chunk", "position": position}, [memoryview(data)])
    button._receive(None, {"type": "end"}, [])
    return explorer


def press(explorer, label):
    """Click Pin or Reset."""
    page(explorer)
    [button] = [
        each for each in explorer.children[0].children[2].children if each.description == label
    ]
    button.click()
    return explorer


def tab(explorer, key):
    """A tab's HTML."""
    page(explorer)
    if explorer._tab != key:
        explorer._answer.tabs[key].click()
    return explorer._answer.panel.value


def text_of(markup):
    return html.unescape(re.sub(r"(?s)<(pre|code|math)\b.*?</\1>|<[^>]*>", " ", markup))


def download(explorer, key):
    tab(explorer, "python" if key == "py" else "download")
    explorer._answer.downloads[key].click()
    reply, buffers = ask(explorer, "collect")
    assert "name" in reply, page(explorer)["notice"]
    return buffers[0] if key == "png" else buffers[0].decode()


def still(explorer):
    """The data of the output that a notebook saves."""
    return explorer._still()[0]


def evaluate(code):
    return eval(code, {"ic": ic})


def progress_of(explorer):
    """What the page is told while the first answer is worked out."""
    told = []
    explorer._bridge.send = lambda message, buffers=None: told.append(message.get("progress"))
    explorer._reply(None, {"type": "open", "ticket": "t"}, [])
    return list(filter(None, told))
