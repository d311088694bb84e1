"""Reads .eh_frame: where a function keeps its caller's registers at a given instruction.

The format is DWARF's call frame information, as the x86-64 System V ABI amends it. Stripped
libraries keep it, since C++ exceptions need it.
"""

import bisect
import copy
import struct
from dataclasses import dataclass, field

from rlmatrix_harness.supervisor.elf import Elf

# A pointer's encoding gives its format in the low four bits, and what it is relative to above them.
_FORMAT_BITS = 0x0F
_BASE_BITS = 0x70
_POINTER_FORMATS = {0: "<Q", 2: "<H", 3: "<I", 4: "<Q", 10: "<h", 11: "<i", 12: "<q"}
_PC_RELATIVE = 0x10

# The instructions, named as in DWARF after DW_CFA_. These three have an operand in their low bits.
_OPERAND_BITS = 0x3F
_ADVANCE_LOC = 0x40
_OFFSET = 0x80
_RESTORE = 0xC0
# The others take a whole byte.
_NOP = 0
_ADVANCE_FORMATS = {2: "<B", 3: "<H", 4: "<I"}  # advance_loc1, 2 and 4
_OFFSET_EXTENDED = 5
_RESTORE_EXTENDED = 6
_UNDEFINED = 7
_SAME_VALUE = 8
_REGISTER = 9
_REMEMBER_STATE = 10
_RESTORE_STATE = 11
_DEF_CFA = 12
_DEF_CFA_REGISTER = 13
_DEF_CFA_OFFSET = 14
_DEF_CFA_EXPRESSION = 15
_EXPRESSION = 16
_OFFSET_EXTENDED_SF = 17
_GNU_ARGS_SIZE = 0x2E


@dataclass
class Layout:
    """The frame starts at a register plus an offset; saved registers lie at offsets from there."""

    register: int | None = None
    offset: int = 0
    saved: dict[int, int] = field(default_factory=dict)
    is_signal_frame: bool = False


class _Reader:
    """Reads the values at an address of a file, one after another."""

    def __init__(self, elf: Elf, address: int) -> None:
        self._data = elf.data
        self._shift = elf.offset_of(address) - address
        self.address = address

    def fixed(self, struct_format: str = "<B") -> int:
        """Read a number of fixed width, by default a byte."""
        value: int = struct.unpack_from(struct_format, self._data, self.address + self._shift)[0]
        self.address += struct.calcsize(struct_format)
        return value

    def leb128(self, *, signed: bool = False) -> int:
        """Read a number with seven bits in each byte. The eighth says whether more follow."""
        value = 0
        bits = 0
        while True:
            byte = self.fixed()
            value |= (byte & 0x7F) << bits
            bits += 7
            if not byte & 0x80:
                break
        is_negative = signed and byte & 0x40
        return value - (1 << bits) if is_negative else value

    def string(self) -> str:
        text = bytearray()
        while byte := self.fixed():
            text.append(byte)
        return text.decode()

    def pointer(self, encoding: int) -> int:
        base = self.address if encoding & _BASE_BITS == _PC_RELATIVE else 0
        return base + self.fixed(_POINTER_FORMATS[encoding & _FORMAT_BITS])

    def instruction(self) -> tuple[int, int]:
        """Read an instruction's first byte. Return its code, and the operand in it or else 0."""
        byte = self.fixed()
        if byte <= _OPERAND_BITS:
            return byte, 0
        return byte & ~_OPERAND_BITS, byte & _OPERAND_BITS

    def skip_block(self) -> None:
        size = self.leb128()
        self.address += size

    def end_of_record(self) -> int:
        """Read the length with which a record begins, and return the address of its end."""
        length = self.fixed("<I")
        return self.address + length


class _CommonEntry:
    """What a group of functions shares: DWARF's CIE."""

    def __init__(self, elf: Elf, address: int) -> None:
        reader = _Reader(elf, address)
        end = reader.end_of_record()
        reader.address += 5  # identifier and version
        self.augmentation = reader.string()
        self.code_unit = reader.leb128()
        self.data_unit = reader.leb128(signed=True)
        reader.leb128()  # the return address's column, always 16
        self.encoding = 0
        for letter in self.augmentation:
            if letter == "z":
                reader.leb128()  # the length of what the other letters add
            elif letter == "L":
                reader.fixed()  # the encoding of the exception tables' addresses
            elif letter == "P":
                reader.pointer(reader.fixed())  # the personality routine
            elif letter == "R":
                self.encoding = reader.fixed()
        self.initial = Layout(is_signal_frame="S" in self.augmentation)
        self.initial = self.run(reader, end, distance=0)

    def run(self, reader: _Reader, end: int, distance: int) -> Layout:
        """Follow the instructions to `distance` bytes into the function."""
        layout = copy.deepcopy(self.initial)
        remembered = []
        while reader.address < end and distance >= 0:
            code, operand = reader.instruction()
            if code == _ADVANCE_LOC:
                distance -= operand * self.code_unit
            elif code in _ADVANCE_FORMATS:
                distance -= reader.fixed(_ADVANCE_FORMATS[code]) * self.code_unit
            elif code == _REMEMBER_STATE:
                remembered.append(copy.deepcopy(layout))
            elif code == _RESTORE_STATE:
                layout = remembered.pop()
            elif code in (_DEF_CFA, _DEF_CFA_REGISTER, _DEF_CFA_OFFSET, _DEF_CFA_EXPRESSION):
                _move_start_of_frame(code, reader, layout)
            elif code == _GNU_ARGS_SIZE:
                reader.leb128()
            elif code != _NOP:
                self._move_register(code, operand, reader, layout)
        return layout

    def _move_register(self, code: int, operand: int, reader: _Reader, layout: Layout) -> None:
        """Follow an instruction that says where one of the caller's registers is."""
        if code in (_OFFSET, _OFFSET_EXTENDED, _OFFSET_EXTENDED_SF):
            register = operand if code == _OFFSET else reader.leb128()
            units = reader.leb128(signed=code == _OFFSET_EXTENDED_SF)
            layout.saved[register] = units * self.data_unit
        elif code in (_RESTORE, _RESTORE_EXTENDED):
            register = operand if code == _RESTORE else reader.leb128()
            layout.saved.pop(register, None)
            if register in self.initial.saved:
                layout.saved[register] = self.initial.saved[register]
        elif code in (_UNDEFINED, _SAME_VALUE):
            layout.saved.pop(reader.leb128(), None)
        elif code == _REGISTER:
            layout.saved.pop(reader.leb128(), None)
            reader.leb128()
        elif code == _EXPRESSION:
            layout.saved.pop(reader.leb128(), None)
            reader.skip_block()
        else:
            raise LookupError(f"call frame instruction {code}")


def _move_start_of_frame(code: int, reader: _Reader, layout: Layout) -> None:
    """Follow an instruction that says where the frame starts, which DWARF calls the CFA."""
    if code in (_DEF_CFA, _DEF_CFA_REGISTER):
        layout.register = reader.leb128()
    if code in (_DEF_CFA, _DEF_CFA_OFFSET):
        layout.offset = reader.leb128()
    if code == _DEF_CFA_EXPRESSION:
        layout.register = None
        reader.skip_block()


def layout_at(elf: Elf, address: int) -> Layout:
    """Return the frame's layout at an instruction. Raises LookupError if the file does not say."""
    reader = _Reader(elf, _entry_before(elf, address))
    end = reader.end_of_record()
    here = reader.address
    common = _CommonEntry(elf, here - reader.fixed("<I"))
    function_start = reader.pointer(common.encoding)
    function_size = reader.pointer(common.encoding & _FORMAT_BITS)
    distance = address - function_start
    if not 0 <= distance < function_size:
        raise LookupError(address)
    if "z" in common.augmentation:
        reader.skip_block()
    return common.run(reader, end, distance)


def _entry_before(elf: Elf, address: int) -> int:
    """Return the address of the entry for the last function that starts at or before `address`."""
    index_address = elf.unwind_index()
    index_offset = elf.offset_of(index_address)
    header, count = struct.unpack_from("<4s4xI", elf.data, index_offset)
    if header != b"\x01\x1b\x03\x3b":  # the encodings that every linker uses
        raise LookupError(header)
    # Sorted pairs follow: a function's start and its entry, both relative to the index.
    table_offset = index_offset + 12
    table = memoryview(elf.data)[table_offset : table_offset + 8 * count].cast("i")
    function_starts = table[::2]
    entries = table[1::2]
    row = bisect.bisect(function_starts, address - index_address) - 1
    return index_address + entries[row]
