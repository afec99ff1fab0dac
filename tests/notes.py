"""Caveats and refusals by their codes, which stay when the wording changes."""

import pytest

import icmodel as ic
from icmodel.core.errors import as_note
from icmodel.studies.buying import comparison


def codes(notes):
    return {as_note(note).code for note in notes}


def noted(notes, code, *values, field=None):
    """Whether a note has this code, is about this field and quotes these names or figures."""
    return any(
        note.code == code and field in (None, note.field) and all(each in note for each in values)
        for note in map(as_note, notes)
    )


def refused(code=None, match=None, *, field=None):
    """Expect an InputError with this code and field. `match` is for the names and figures in it."""
    assert code or match or field

    def is_expected(error):
        if code:
            assert error.note.code == code, error
        if field:
            assert error.note.field == field, error
        return True

    return pytest.raises(ic.InputError, match=match, check=is_expected)


def shown_caveats(model, clusters, **arguments):
    """The notes behind each row of `compare`, whose frame holds only their text."""
    options = comparison.assess(model, clusters, **arguments)
    by_name = {each.name: [*comparison._ties(each, options), *each.caveats] for each in options}
    assert comparison.as_frame(options)["caveats"].to_list() == [
        "\n".join(notes) for notes in by_name.values()
    ]
    return by_name
