"""The two subclasses of the release's manual, word for word. A stored study names this module."""

from pathlib import Path

import memkit


class Mine(memkit.Agent):
    effort: str = "low"

    def programs(self, protocol_folder: Path) -> list[Path]:  # shown in the sandbox
        return [protocol_folder / "bin/mine"]

    def version(self, protocol_folder: Path) -> str:  # frozen with the study
        return "1.0"

    def launch(self, brief: memkit.Brief) -> memkit.Launch:
        command = [str(brief.protocol_folder / "bin/mine"), "--effort", self.effort]
        return memkit.Launch(command, prompt=f"{brief.task.prompt}\n{brief.skill}")


class Wiki(memkit.MemorySystem):
    folder: str = "wiki"  # a further key of [memory]

    def default_skill(self) -> str:
        return f"Lessons from earlier work may be in {self.folder}/.\n"

    def deliver(self, records) -> memkit.Delivery:
        return memkit.Delivery(files={f"{self.folder}/{record.id}.md": record.markdown for record in records})
