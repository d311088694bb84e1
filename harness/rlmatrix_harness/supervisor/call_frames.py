"""Reads .eh_frame: where a function keeps its caller's registers at a given instruction.

The format is DWARF's call frame information, as the x86-64 System V ABI amends it. Stripped
libraries keep it, since C++ exceptions need it.
"""

import bisect
import copy
import struct
from dataclasses import dataclass, field

from rlmatrix_harness.supervisor.elf import Elf

_FIXED_WIDTH = {0: "<Q", 2: "<H", 3: "<I", 4: "<Q", 10: "<h", 11: "<i", 12: "<q"}
_ADVANCES = {2: "<B", 3: "<H", 4: "<I"}
_PC_RELATIVE = 0x10


@dataclass
class Layout:
    """The frame starts at a register plus an offset; saved registers lie at offsets from there."""

    register: int | None = None
    offset: int = 0
    saved: dict[int, int] = field(default_factory=dict)
    is_signal_frame: bool = False


class _Reader:
    def __init__(self, elf: Elf, address: int) -> None:
        self._data, self._shift = elf.data, elf.offset_of(address) - address
        self.address = address

    def fixed(self, layout: str = "<B") -> int:
        value: int = struct.unpack_from(layout, self._data, self.address + self._shift)[0]
        self.address += struct.calcsize(layout)
        return value

    def leb128(self, signed: bool = False) -> int:
        value = bits = 0
        while True:
            byte = self.fixed()
            value, bits = value | (byte & 127) << bits, bits + 7
            if byte < 128:
                return value - (1 << bits) if signed and byte & 64 else value

    def pointer(self, encoding: int) -> int:
        base = self.address if encoding & 0x70 == _PC_RELATIVE else 0
        return base + self.fixed(_FIXED_WIDTH[encoding & 15])

    def skip_block(self) -> None:
        size = self.leb128()
        self.address += size

    def end_of_record(self) -> int:
        return self.fixed("<I") + self.address


class _CommonEntry:
    """What a group of functions shares: DWARF's CIE."""

    def __init__(self, elf: Elf, address: int) -> None:
        reader = _Reader(elf, address)
        end = reader.end_of_record()
        reader.address += 5  # identifier and version
        self.augmentation = bytes(iter(reader.fixed, 0)).decode()
        self.code_unit, self.data_unit = reader.leb128(), reader.leb128(signed=True)
        reader.leb128()  # the return address's column, always 16
        self.encoding = 0
        for letter in self.augmentation:
            if letter in "zL":
                reader.leb128() if letter == "z" else reader.fixed()
            elif letter == "P":
                reader.pointer(reader.fixed())
            elif letter == "R":
                self.encoding = reader.fixed()
        self.initial = Layout(is_signal_frame="S" in self.augmentation)
        self.initial = self.run(reader, end, distance=0)

    def run(self, reader: _Reader, end: int, distance: int) -> Layout:
        """Follow the instructions to `distance` bytes into the function."""
        layout, remembered = copy.deepcopy(self.initial), []
        while reader.address < end and distance >= 0:
            code = reader.fixed()
            if code >> 6 == 1:
                distance -= (code & 63) * self.code_unit
            elif code in _ADVANCES:
                distance -= reader.fixed(_ADVANCES[code]) * self.code_unit
            elif code == 10:
                remembered.append(copy.deepcopy(layout))
            elif code == 11:
                layout = remembered.pop()
            elif code:
                self._apply(code, reader, layout)
        return layout

    def _apply(self, code: int, reader: _Reader, layout: Layout) -> None:
        if code >> 6 == 2 or code in (5, 17):  # offset
            register = code & 63 if code >> 6 else reader.leb128()
            layout.saved[register] = reader.leb128(signed=code == 17) * self.data_unit
        elif code >> 6 == 3 or code == 6:  # restore
            register = code & 63 if code >> 6 else reader.leb128()
            layout.saved.pop(register, None)
            if register in self.initial.saved:
                layout.saved[register] = self.initial.saved[register]
        elif code in (7, 8):  # undefined, same_value
            layout.saved.pop(reader.leb128(), None)
        elif code in (12, 13, 14):  # def_cfa, def_cfa_register, def_cfa_offset
            layout.register = layout.register if code == 14 else reader.leb128()
            layout.offset = layout.offset if code == 13 else reader.leb128()
        elif code == 15:  # def_cfa_expression
            layout.register = None
            reader.skip_block()
        elif code in (9, 16):  # register, expression
            layout.saved.pop(reader.leb128(), None)
            reader.leb128() if code == 9 else reader.skip_block()
        elif code == 0x2E:  # GNU_args_size
            reader.leb128()
        else:
            raise LookupError(f"call frame instruction {code}")


def layout_at(elf: Elf, address: int) -> Layout:
    """Raises LookupError where the file does not say."""
    reader = _Reader(elf, _entry_before(elf, address))
    end = reader.end_of_record()
    common = _CommonEntry(elf, reader.address - reader.fixed("<I"))
    distance = address - reader.pointer(common.encoding)
    if not 0 <= distance < reader.pointer(common.encoding & 15):
        raise LookupError(address)
    if "z" in common.augmentation:
        reader.skip_block()
    return common.run(reader, end, distance)


def _entry_before(elf: Elf, address: int) -> int:
    index = elf.unwind_index()
    start = elf.offset_of(index)
    header, count = struct.unpack_from("<4s4xI", elf.data, start)
    if header != b"\x01\x1b\x03\x3b":  # the encodings that every linker uses
        raise LookupError(header)
    pairs = memoryview(elf.data)[start + 12 : start + 12 + 8 * count].cast("i")
    return index + pairs[2 * bisect.bisect(pairs[::2], address - index) - 1]
