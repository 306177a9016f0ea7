"""What a fit's reader should know about it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """Every note is in the summary. One that `warns` changed the model, so it is raised too."""

    text: str
    warns: bool = False
