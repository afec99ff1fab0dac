"""Lists of every layer, shortened to what a person would write."""

from icmodel.formats.model_configs.config import Fields


def shortened(fields: Fields) -> Fields:
    """The model with `layer_types` and `ffn_types` as brief as they can be."""
    return fields | _layer_types(fields) | _ffn_types(fields)


def _layer_types(fields: Fields) -> Fields:
    implied = "windowed" if fields.get("window") else "full"
    pattern = _period(fields.get("layer_types") or [implied])
    return {"layer_types": None if pattern == (implied,) else pattern}


def _ffn_types(fields: Fields) -> Fields:
    kinds = fields.get("ffn_types") or ["experts"]
    dense_layers = kinds.count("dense")
    dense_come_first = set(kinds[dense_layers:]) == {"experts"}
    if dense_come_first:
        return {"ffn_types": None, "dense_layers": dense_layers}
    return {"ffn_types": _period(kinds)}


def _period(kinds: list[str]) -> tuple[str, ...]:
    """The shortest pattern that, repeated, gives the list.

    >>> _period(["linear", "full", "linear", "full", "linear"])
    ('linear', 'full')
    """
    lengths = range(1, len(kinds) + 1)
    shortest = next(length for length in lengths if kinds[length:] == kinds[:-length])
    return tuple(kinds[:shortest])
