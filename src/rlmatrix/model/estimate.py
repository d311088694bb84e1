"""What a run is expected to cost."""

from dataclasses import dataclass

from rlmatrix.model.text import duration, gigabytes


@dataclass(frozen=True)
class Estimate:
    seconds: int
    download_bytes: int
    disk_bytes: int  # at the peak

    def __str__(self) -> str:
        time = f"about {duration(self.seconds)}"
        if not self.download_bytes:
            return f"{time}, with nothing to download or build"
        downloads = gigabytes(self.download_bytes)
        disk = gigabytes(self.disk_bytes)
        return f"{time}, {downloads} of downloads and up to {disk} of disk"
