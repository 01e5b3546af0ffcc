"""A whole memory system in one file: Markdown pages, and a `notes` command that prints them."""

import memkit


class Notebook(memkit.MemorySystem):
    folder: str = "notebook"

    def default_skill(self):
        return "Run `notes` to read what earlier work has taught.\n"

    def system_version(self, protocol_folder):
        return "1"

    def owned_paths(self):
        return [self.folder]

    def deliver(self, records):
        return memkit.Delivery({f"{self.folder}/{record.id}.md": record.markdown for record in records})

    def attach_store(self, store):
        return memkit.Attachment(
            kit_files={"bin/notes": b'#!/bin/sh\ncat ~/.notesrc; find "$NOTEBOOK" -type f -exec cat {} +\n'},
            home_files={".notesrc": "Your notes:\n"},
            env={"NOTEBOOK": str(store.inside.project / self.folder)},
        )
