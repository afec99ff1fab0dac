"""Caveats and refusals by their codes."""

import contextlib

import pytest

import icmodel as ic


def codes(notes):
    return {note.code for note in notes}


@contextlib.contextmanager
def refused(code):
    with pytest.raises(ic.InputError) as refusal:
        yield refusal
    assert refusal.value.note.code == code, refusal.value
