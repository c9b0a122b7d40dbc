"""How much a compiled program's kernels write, read from its text."""

import functools
import math
import re

_COMPUTATION = re.compile(r"^(ENTRY )?%?([\w.-]+) \(.*\{\n((?:.*\n)*?)\}", re.MULTILINE)
_INSTRUCTION = re.compile(r"^\s*(?:ROOT )?\S+ = (.*?) ([\w-]+)\((.*)", re.MULTILINE)
_CALLED = re.compile(r"(?:body|condition|to_apply|calls|_computations?)=(\{[^}]*\}|[%\w.-]+)")
_TRIPS = re.compile(r'known_trip_count"?[:=]\{"?n"?[:=]"?(\d+)')
_ARRAY = re.compile(r"[a-z]+(\d*)\w*\[([\d,]*)\]")
_KERNELS = ("fusion", "custom-call", "copy", "sort", "scatter", "convolution", "dot")
_CALLERS = ("while", "call", "conditional", "async-start")


def written_bytes(text: str) -> int:
    """The sizes of all its kernels' outputs, with a loop's body counted for every trip.

    It is an upper bound, since an array that is scattered into counts whole. A loop whose length
    is only known as it runs counts once, as does the loop over a call's steps.
    """
    found = _COMPUTATION.findall(text)
    bodies = {name: body for _, name, body in found}

    @functools.cache
    def of(name: str) -> int:
        total = 0
        for outputs, kind, rest in _INSTRUCTION.findall(bodies[name]):
            if kind in _KERNELS:
                inner = _CALLED.search(rest) if kind == "fusion" else None
                total += _size((inner and _slice_written(bodies[inner[1].lstrip("%")])) or outputs)
            elif kind in _CALLERS:
                called = list(map(of, re.findall(r"[\w.-]+", " ".join(_CALLED.findall(rest)))))
                trips = int(known[1]) if (known := _TRIPS.search(rest)) else 1
                total += max(called) if kind == "conditional" else trips * sum(called)
        return total

    return of(next(name for is_entry, name, _ in found if is_entry))


def _slice_written(fused: str) -> str | None:
    """The shape of the slice, if a kernel only fills one in, as a loop does with its results."""
    root = re.search(r"ROOT \S+ = \S+ dynamic-update-slice\(\S+ (\S+),", fused)
    update = root and re.search(rf"\s{re.escape(root[1])} = (\S+)", fused)
    return update[1] if update else None


def _size(shapes: str) -> int:
    return sum(
        math.ceil(int(bits or 8) / 8) * math.prod(int(size) for size in shape.split(",") if size)
        for bits, shape in _ARRAY.findall(shapes)
    )
