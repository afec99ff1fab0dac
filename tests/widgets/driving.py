"""Use an explorer as its page does, without a browser."""

import html
import re

import icmodel as ic


def send(explorer, buffers=(), **message):
    """Deliver a message from the page, and return the kernel's replies."""
    replies = []
    explorer.send = lambda reply, buffers=None: replies.append((reply, buffers))
    explorer._receive(explorer, message, buffers)
    return replies


def page(explorer):
    send(explorer, type="show")
    return explorer._page


def row(explorer, label):
    [found] = [each for each in page(explorer)["rows"] if each["label"] == label]
    return found


def notes(explorer):
    """The sentences that stand among the controls."""
    return " ".join(each["text"] for each in page(explorer)["rows"] if each["type"] == "note")


def enter(explorer, label, entry):
    """Type into a box or choose from a list. For files: {"paste": text}, {"remove": 0}, ..."""
    send(explorer, type="enter", entries={row(explorer, label)["key"]: entry})
    return explorer


def upload(explorer, label, files):
    for number, content in enumerate(files.values()):
        data = content.encode() if isinstance(content, str) else content
        send(explorer, [memoryview(data)], type="chunk", file=number, first=True)
    return enter(explorer, label, {"upload": [[name, n] for n, name in enumerate(files)]})


def tab(explorer, key):
    """A tab's HTML."""
    send(explorer, type="tab", tab=key)
    return explorer._page["panel"]


def text_of(markup):
    return html.unescape(re.sub(r"(?s)<(pre|code|math)\b.*?</\1>|<[^>]*>", " ", markup))


def download(explorer, key):
    [(reply, buffers)] = send(explorer, type="download", key=key)
    assert reply["type"] == "file", reply
    return buffers[0].decode()


def evaluate(code):
    return eval(code, {"ic": ic})
