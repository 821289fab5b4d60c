"""What `--device auto` chooses where there is a GPU. Nothing here imports torch."""

from safebench.runs.folder import RunFolder


def belongs_on_gpu(folder: RunFolder) -> bool:
    """A run stays on the kind of device that it last had, because another rounds differently."""
    stretches = folder.record().stretches if folder.record_file.exists() else []
    return not stretches or stretches[-1].device != "cpu"
