"""A marked block of text that is added to a file of the project, and taken out again."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Block:
    text: str
    comment: str = "<!-- {} -->"  # how the file spells one
    owns_rest: bool = False  # it is a store, so what the agent appends to the file belongs to it

    @property
    def markers(self) -> tuple[str, str]:
        return self.comment.format("project notes"), self.comment.format("end of project notes")

    @property
    def content(self) -> bytes:
        begin, end = self.markers
        return f"{begin}\n{self.text}{end}".encode()

    def added_to(self, original: bytes | None) -> bytes:
        return (b"" if original is None else original + b"\n") + self.content + b"\n"

    def removed_from(self, content: bytes, original: bytes | None) -> bytes:
        # A record or the project may quote a marker, so the block as it was written is looked for first.
        before, found, after = content.partition(self.content)
        if found:
            return self._closed_up(before, after, original)
        begin, end = map(re.escape, self.markers)
        if edited := re.search(f"{begin}.*{end}".encode(), content, flags=re.DOTALL):
            return self._closed_up(content[: edited.start()], content[edited.end() :], original)
        # The agent has removed a marker, so the added lines are taken out one by one.
        ours = set(self.content.splitlines()) - set((original or b"").splitlines())
        return b"".join(line for line in content.splitlines(True) if line.rstrip(b"\r\n") not in ours)

    def _closed_up(self, before: bytes, after: bytes, original: bytes | None) -> bytes:
        """Without the line ends that came with the block, unless two lines would then run together."""
        moved = set((original or b"").splitlines()) - set(before.splitlines()) - {b""}
        if self.owns_rest and moved.isdisjoint(after.splitlines()):
            after = b""
        before, after = before.removesuffix(b"\n"), after.removeprefix(b"\n")
        return before + (b"\n" if before and after and not before.endswith(b"\n") else b"") + after
