"""A shared library or executable on disk: its segments and its function names."""

import bisect
import functools
import mmap
import struct
from typing import NamedTuple

from rlmatrix_harness.supervisor.symbols import demangled

_LOAD, _EH_FRAME = 1, 0x6474E550
_SYMBOL_TABLES = (2, 11)  # .symtab, .dynsym
_FUNCTION = 2


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


class Elf:
    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if self.data[:5] != b"\x7fELF\x02":
            raise ValueError(f"{path} is not a 64-bit ELF file")
        self._segments = [_Segment(*row) for row in self._table(32, 54, "<I4xQQ8xQ")]

    def _table(self, start_at: int, size_at: int, layout: str) -> list[tuple[int, ...]]:
        (start,) = struct.unpack_from("<Q", self.data, start_at)
        size, count = struct.unpack_from("<HH", self.data, size_at)
        return [struct.unpack_from(layout, self.data, start + i * size) for i in range(count)]

    def address_of(self, offset: int) -> int:
        for segment in self._segments:
            if segment.kind == _LOAD and 0 <= offset - segment.offset < segment.size:
                return offset - segment.offset + segment.address
        raise LookupError(offset)

    def offset_of(self, address: int) -> int:
        for segment in self._segments:
            if segment.kind == _LOAD and 0 <= address - segment.address < segment.size:
                return address - segment.address + segment.offset
        raise LookupError(address)

    def unwind_index(self) -> int:
        """The address of .eh_frame_hdr."""
        return {segment.kind: segment.address for segment in self._segments}[_EH_FRAME]

    def function_at(self, address: int) -> str | None:
        """None inside a stripped function: the nearest name would blame the wrong one."""
        index = bisect.bisect(self._functions, (address + 1,)) - 1
        if index < 0:
            return None
        start, size, name = self._functions[index]
        if address >= start + size:
            return None
        return demangled(self.data[name : self.data.find(b"\0", name)])[:200]

    @functools.cached_property
    def _functions(self) -> list[tuple[int, int, int]]:
        sections = self._table(40, 58, "<4xI16xQQI")
        return sorted(
            (address, size, sections[names][1] + name)
            for kind, start, length, names in sections
            if kind in _SYMBOL_TABLES
            for name, info, address, size in struct.iter_unpack(
                "<IB3xQQ", self.data[start : start + length]
            )
            if info & 15 == _FUNCTION and size
        )
