"""The [container] table of a protocol."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from memkit.userfiles import AnyCase, Table

# With one of these, a container would have a network, or outlive its command, or garble its streams.
OWN_OPTIONS = re.compile(
    r"--(net|network|pod|pid|init|name|entrypoint|detach|tty|interactive|attach|rm|restart)(=.*)?|-[adit]+"
)


def _image_name(name: str) -> str:
    if not re.fullmatch(r"\w\S*", name := name.strip()):
        raise ValueError("give the name of an image, such as memkit-agents or python:3.12")
    return name


ImageName = Annotated[str, AfterValidator(_image_name)]


class ContainerTable(Table):
    image: ImageName | None = None  # a fixture's own wins
    engine: Annotated[Literal["podman", "docker"], AnyCase] | None = None  # None: whichever works
    args: list[str] = Field(default_factory=list)  # for the engine's `run`

    @field_validator("args")
    @classmethod
    def _not_memkits_own(cls, args: list[str]) -> list[str]:
        if own := next(filter(OWN_OPTIONS.fullmatch, args), None):
            raise ValueError(f"memkit decides on {own} itself for each container; remove it")
        if args and not args[0].startswith("-"):
            raise ValueError(f'\'{args[0]}\' is not an option; give options such as ["--memory", "4g"]')
        return args
