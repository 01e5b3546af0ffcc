"""Downloads an embedding model into a FastEmbed cache. It runs in the memory system's own environment.

Usage: download_embedder.py MODEL CACHE
"""

import shutil
import sys
import tempfile
from pathlib import Path

from fastembed import TextEmbedding
from huggingface_hub import snapshot_download

# FastEmbed would take the newest files of this model. These are the same weights at a fixed revision.
PINNED = {
    "sentence-transformers/all-MiniLM-L6-v2": (
        "Xenova/all-MiniLM-L6-v2",
        "751bff37182d3f1213fa05d7196b954e230abad9",
    )
}


def main(model: str, cache: Path) -> None:
    if model in PINNED:
        repository, revision = PINNED[model]
        known = next(one for one in TextEmbedding.list_supported_models() if one["model"] == model)
        root = cache / f"models--{known['sources']['hf'].replace('/', '--')}"
        with tempfile.TemporaryDirectory() as temporary:
            wanted = ["*.json", "onnx/model.onnx"]
            files = snapshot_download(
                repository, revision=revision, cache_dir=temporary, allow_patterns=wanted
            )
            folder = Path(shutil.copytree(files, root / "snapshots" / revision))
        (folder / "onnx/model.onnx").rename(folder / known["model_file"])
        (root / "refs").mkdir()
        (root / "refs/main").write_text(revision)
    list(TextEmbedding(model, cache_dir=str(cache)).embed("It loads."))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
