"""What a study keeps on disk: run folders, the manifest, the journal and SQLite."""
