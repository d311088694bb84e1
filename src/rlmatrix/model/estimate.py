"""What a run is expected to cost."""

from dataclasses import dataclass

from rlmatrix.model.text import duration, gigabytes

_WORTH_A_FIGURE = 10**8  # bytes


@dataclass(frozen=True)
class Estimate:
    seconds: int
    download_bytes: int
    disk_bytes: int  # at the peak

    def __str__(self) -> str:
        time = f"about {duration(self.seconds)}"
        if not self.download_bytes:
            return f"{time}, with nothing to download or build"
        if self.download_bytes < _WORTH_A_FIGURE:
            return f"{time}, with little to download"
        downloads = gigabytes(self.download_bytes)
        disk = gigabytes(self.disk_bytes)
        return f"{time}, {downloads} of downloads and up to {disk} of disk"
