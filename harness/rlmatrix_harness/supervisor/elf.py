"""A shared library or executable on disk: its segments and its function names."""

import bisect
import functools
import mmap
import struct
from typing import NamedTuple

from rlmatrix_harness.supervisor.symbols import demangle

_LOAD = 1
_EH_FRAME = 0x6474E550
_SYMBOL_TABLES = (2, 11)  # .symtab, .dynsym
_SYMBOL_TYPE_BITS = 0x0F
_FUNCTION = 2


class _Table(NamedTuple):
    """Where the file's header describes a table, and the fields in use of its rows."""

    start_at: int
    size_at: int  # of a row; the number of rows follows
    row_format: str


_SEGMENTS = _Table(start_at=32, size_at=54, row_format="<I4xQQ8xQ")
_SECTIONS = _Table(start_at=40, size_at=58, row_format="<4xI16xQQI")


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


class _Section(NamedTuple):
    kind: int
    offset: int
    size: int
    link: int  # for a table of symbols, the section with their names


class Elf:
    """A file's content, in which an offset counts from its start and an address is as linked."""

    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if self.data[:5] != b"\x7fELF\x02":
            raise ValueError(f"{path} is not a 64-bit ELF file")
        self._segments = [_Segment(*row) for row in self._rows(_SEGMENTS)]

    def _rows(self, table: _Table) -> list[tuple[int, ...]]:
        (start,) = struct.unpack_from("<Q", self.data, table.start_at)
        size, count = struct.unpack_from("<HH", self.data, table.size_at)
        return [
            struct.unpack_from(table.row_format, self.data, start + index * size)
            for index in range(count)
        ]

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
        """Return the address of .eh_frame_hdr."""
        addresses = {segment.kind: segment.address for segment in self._segments}
        return addresses[_EH_FRAME]

    def function_at(self, address: int) -> str | None:
        """Return the name of the function that holds an address.

        A stripped function has none: the nearest name would blame the wrong one.
        """
        index = bisect.bisect(self._functions, (address + 1,)) - 1
        if index < 0:
            return None
        start, size, name_offset = self._functions[index]
        if address >= start + size:
            return None
        name_end = self.data.find(b"\0", name_offset)
        return demangle(self.data[name_offset:name_end])[:200]

    @functools.cached_property
    def _functions(self) -> list[tuple[int, int, int]]:
        """Each function's address, its size and the offset of its name, sorted.

        These are plain tuples for speed, since a library of torch's has very many.
        """
        sections = [_Section(*row) for row in self._rows(_SECTIONS)]
        functions = []
        for section in sections:
            if section.kind not in _SYMBOL_TABLES:
                continue
            symbols = self.data[section.offset : section.offset + section.size]
            for name, info, address, size in struct.iter_unpack("<IB3xQQ", symbols):
                if info & _SYMBOL_TYPE_BITS == _FUNCTION and size:
                    functions.append((address, size, sections[section.link].offset + name))
        return sorted(functions)
