"""Tell from its name whether an ``obs`` column holds donors or samples."""

import re

INDIVIDUALS = ("donor", "patient", "subject", "individual", "ind", "participant", "mouse", "animal")
SAMPLES = (*INDIVIDUALS, "sample", "specimen", "biosample", "replicate", "origident")
_SUFFIXES = ("", "id", "name", "no", "number")


def is_named(name: object, words: tuple[str, ...]) -> bool:
    """Whether a name is one of the words in any usual spelling, such as ``Donor_ID`` or ``orig.ident``."""
    letters = re.sub(r"[\W_]", "", str(name).lower())
    return any(letters.removesuffix(suffix) in words for suffix in _SUFFIXES)
