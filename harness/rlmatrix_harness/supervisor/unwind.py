"""The native stack of a stopped thread, read from outside it."""

import contextlib
import functools
import os
import struct
from typing import Any, BinaryIO

from rlmatrix_harness import procfs
from rlmatrix_harness.supervisor.call_frames import Layout, layout_at
from rlmatrix_harness.supervisor.elf import Elf

Frame = dict[str, Any]
Registers = dict[int, int]  # by DWARF number
SP = 7  # the stack pointer
PC = 16  # the program counter
# The registers in the order in which the kernel saves them for a signal's handler.
_SIGNAL_CONTEXT = (8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, SP, PC)
_SIGNAL_CONTEXT_OFFSET = 40
_UNREADABLE = (OSError, LookupError, ValueError, OverflowError, TypeError, struct.error)
_open_elf = functools.cache(Elf)


def native_stack(
    thread: int, registers: Registers, depth: int = 48, *, without_handlers: bool = False
) -> list[Frame]:
    """Return as many frames as can be read, innermost first.

    With `without_handlers`, they begin where a signal interrupted the thread.
    """
    frames: list[Frame] = []
    code = [mapping for mapping in procfs.mappings(thread) if mapping.executable]
    with contextlib.suppress(*_UNREADABLE), open(f"/proc/{thread}/mem", "rb", 0) as memory:
        was_interrupted = True  # or else the frame waits for a call to return
        while len(frames) < depth:
            pc = registers[PC]
            mapping = _mapping_at(pc, code)
            if not mapping and frames:
                break
            if not mapping:  # a call through a bad pointer: the caller's address is on top
                frames.append({"library": None, "offset": pc, "symbol": None})
                top = registers[SP]
                registers = {**registers, PC: _read_word(memory, top), SP: top + 8}
                was_interrupted = False
                continue
            offset = pc - mapping.addresses.start + mapping.offset
            # Added now, so that it stays even if its file cannot be read.
            frame: Frame = {"library": os.path.basename(mapping.path) or None, "offset": offset}
            frames.append(frame)
            elf = _open_elf(mapping.path)
            address = elf.address_of(offset)
            frame["offset"] = address
            if not was_interrupted:
                address -= 1  # a return address can lie just past a function that ends in a call
            frame["symbol"] = elf.function_at(address)
            layout = layout_at(elf, address)
            registers = _registers_of_caller(layout, registers, memory)
            was_interrupted = layout.is_signal_frame
            if was_interrupted and without_handlers:
                frames.clear()
    return frames


def _mapping_at(address: int, mappings: list[procfs.Mapping]) -> procfs.Mapping | None:
    for mapping in mappings:
        if address in mapping.addresses:
            return mapping
    return None


def _registers_of_caller(layout: Layout, registers: Registers, memory: BinaryIO) -> Registers:
    """Return the registers of the next frame outwards. Raises LookupError if there is none."""
    if layout.is_signal_frame:
        start = registers[SP] + _SIGNAL_CONTEXT_OFFSET
        return {
            register: _read_word(memory, start + 8 * index)
            for index, register in enumerate(_SIGNAL_CONTEXT)
        }
    if layout.register is None or PC not in layout.saved:
        raise LookupError("the outermost frame")
    start = registers[layout.register] + layout.offset
    saved = {
        register: _read_word(memory, start + offset) for register, offset in layout.saved.items()
    }
    return {**registers, **saved, SP: start}


def _read_word(memory: BinaryIO, address: int) -> int:
    word: int = struct.unpack("<Q", os.pread(memory.fileno(), 8, address))[0]
    return word
