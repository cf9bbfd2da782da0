"""Turn the places of table values into the numbers that they stand for."""

from .namespace import Namespace, Tensor


def interpolate(xp: Namespace, slot_values: Tensor, places: Tensor) -> Tensor:
    """Read rows × columns of places off columns × slots of values, linearly between two slots.

    At the place p, with i = ⌊p⌋, that is v[i] + (p − i)(v[i + 1] − v[i]).
    """
    n_columns, n_slots = xp.shape(slot_values)
    below = xp.floor(places)
    first_slots = xp.arange(n_columns, dtype="int32") * n_slots
    slots = xp.cast(below, "int32") + first_slots
    next_values = xp.concatenate([slot_values[:, 1:], slot_values[:, -1:]], axis=1)
    rises = next_values - slot_values
    value_below = xp.take(xp.ravel(slot_values), slots, axis=0)
    rise = xp.take(xp.ravel(rises), slots, axis=0)
    return value_below + (places - below) * rise
