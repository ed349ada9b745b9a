"""The bytecode of CPython 3.11 to 3.15, as one small instruction set."""

from __future__ import annotations

import dis
import functools
import logging
import operator
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

VERSION = sys.version_info[:2]
NEWEST_VERSION = (3, 15)
NULL: Any = object()
"""Fills the stack slot beside a callable, and a variable that is not set."""

_VARARGS, _VARKEYWORDS, _GENERATOR = 4, 8, 32
DEFAULTS, KEYWORD_DEFAULTS, ANNOTATIONS, CLOSURE = 1, 2, 4, 8

Op = tuple[str, Any]


@functools.cache
def why_unreadable() -> str | None:
    """Why this interpreter's bytecode cannot be read, if so. The first call logs a warning."""
    if sys.implementation.name == "cpython" and VERSION <= NEWEST_VERSION:
        return None
    why = "functions are compiled only on CPython 3.11 to {}.{}".format(*NEWEST_VERSION)
    logging.getLogger("headrace").warning(
        "headrace: %s, and this is %s %d.%d. They will run as plain Python, one call at a time, "
        "which is often ten times slower. Upgrade headrace, or use one of those versions.",
        why,
        sys.implementation.name,
        *VERSION,
    )
    return why


def join_text(*parts: str) -> str:
    """The last step of an f-string."""
    return "".join(parts)


def is_in(item: Any, container: Any) -> bool:
    return item in container


_NAMES = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
}  # fmt: skip
_COMPARISONS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", ">=": "ge"}
OPERATORS = {
    sign: getattr(operator, f"__{name}__") for sign, name in (_NAMES | _COMPARISONS).items()
}
IN_PLACE = {getattr(operator, f"i{name}"): OPERATORS[sign] for sign, name in _NAMES.items()}
"""The plain operator of each augmented assignment."""
OPERATORS |= {"[]": operator.getitem}
OPERATORS |= {f"{sign}=": getattr(operator, f"i{name}") for sign, name in _NAMES.items()}


def _apply(function: Callable[..., Any], count: int) -> Op:
    return "apply", (function, count)


_POP: Op = "pop", None
_NULL: Op = "null", None
_NONE: Op = "const", None
_NOT = _apply(operator.not_, 1)
# From 3.15 on, a loop keeps an index above its iterator. `NULL` stands in for it.
_LOOP_INDEX = int(VERSION >= (3, 15))
_FIXED: dict[str, list[Op]] = {
    **{name: [] for name in ("NOP", "RESUME", "PRECALL", "KW_NAMES", "EXTENDED_ARG", "END_FOR")},
    **{name: [] for name in ("COPY_FREE_VARS", "NOT_TAKEN")},
    "POP_ITER": [_POP] * (1 + _LOOP_INDEX),
    "POP_TOP": [_POP],
    "PUSH_NULL": [_NULL],
    "RETURN_VALUE": [("return", None)],
    "RETURN_GENERATOR": [_NONE],
    "YIELD_VALUE": [("yield", None)],
    "LOAD_ASSERTION_ERROR": [("const", AssertionError)],
    "UNARY_NEGATIVE": [_apply(operator.neg, 1)],
    "UNARY_POSITIVE": [_apply(operator.pos, 1)],
    "UNARY_INVERT": [_apply(operator.invert, 1)],
    "UNARY_NOT": [_NOT],
    "TO_BOOL": [_apply(bool, 1)],
    "GET_ITER": [_apply(iter, 1), *[_NULL] * _LOOP_INDEX],
    "LIST_TO_TUPLE": [_apply(tuple, 1)],
    "INTRINSIC_LIST_TO_TUPLE": [_apply(tuple, 1)],
    "INTRINSIC_UNARY_POSITIVE": [_apply(operator.pos, 1)],
    "INTRINSIC_STOPITERATION_ERROR": [],
    "BINARY_SUBSCR": [_apply(operator.getitem, 2)],
    "BINARY_SLICE": [_apply(slice, 2), _apply(operator.getitem, 2)],
    "STORE_SUBSCR": [("store_item", None)],
    "STORE_SLICE": [_apply(slice, 2), ("store_item", None)],
    "DELETE_SUBSCR": [_apply(operator.delitem, 2), _POP],
    "FORMAT_SIMPLE": [_apply(format, 1)],
    "FORMAT_WITH_SPEC": [_apply(format, 2)],
    "RAISE_VARARGS": [("raise", None)],
    "RERAISE": [("raise", None)],
    # Only the purity analysis enters handlers, and it needs only their effect on the stack.
    "PUSH_EXC_INFO": [("copy", 1)],
    "CHECK_EXC_MATCH": [_apply(bool, 1)],
    "POP_EXCEPT": [_POP],
}
_BY_NUMBER = {
    "COPY": "copy", "SWAP": "swap", "MAKE_CELL": "make_cell", "LOAD_CLOSURE": "load",
    "LOAD_FAST": "load", "LOAD_FAST_CHECK": "load", "STORE_FAST": "store",
    "LOAD_FAST_AND_CLEAR": "take", "SET_FUNCTION_ATTRIBUTE": "function_part",
}  # fmt: skip
_BY_NAME = {
    "STORE_ATTR": "store_attribute",
    "IMPORT_NAME": "import",
    "STORE_GLOBAL": "store_global",
}
_BUILDERS = {"BUILD_TUPLE": tuple, "BUILD_LIST": list, "BUILD_SET": set}
_ADDERS = {
    "LIST_APPEND": "append", "LIST_EXTEND": "extend", "SET_ADD": "add", "SET_UPDATE": "update",
    "DICT_UPDATE": "update", "DICT_MERGE": "merge", "MAP_ADD": "__setitem__",
}  # fmt: skip
_CONVERSIONS = (None, str, repr, ascii)
_COMMON_CONSTANTS = (
    AssertionError, NotImplementedError, tuple, all, any, list, set, None, "", True, False, -1,
)  # fmt: skip


def _translate(instruction: dis.Instruction, constant: Any) -> list[Op]:
    """`constant` is the last one loaded. Jumps go to offsets."""
    name, number, value = instruction.opname, instruction.arg or 0, instruction.argval
    name = name.replace("_BORROW", "")
    if name == "CALL_INTRINSIC_1":
        name = instruction.argrepr
    elif name == "GET_ITER" and number:
        name = "GET_YIELD_FROM_ITER"
    if name in _FIXED:
        return _FIXED[name]
    if name in _BY_NUMBER:
        return [(_BY_NUMBER[name], number)]
    if name in _BY_NAME:
        return [(_BY_NAME[name], value)]
    if name in _BUILDERS:
        return [("build", (_BUILDERS[name], number))]
    if name in _ADDERS:
        return [("add_to", (_ADDERS[name], number, 2 if name == "MAP_ADD" else 1))]
    if name.startswith("POP_JUMP"):
        if name.endswith("NONE"):
            return [("jump_if_none", (value, "NOT" not in name))]
        return [("jump_if", (value, name.endswith("TRUE")))]
    match name:
        case "LOAD_CONST":
            return [("const", value)]
        case "LOAD_SMALL_INT":
            return [("const", number)]
        case "LOAD_COMMON_CONSTANT":
            return [("const", _COMMON_CONSTANTS[number])]
        case "RETURN_CONST":
            return [("const", value), ("return", None)]
        case "LOAD_FAST_LOAD_FAST" | "STORE_FAST_LOAD_FAST" | "STORE_FAST_STORE_FAST":
            first, _, second, _ = name.lower().split("_")
            return [(first, number >> 4), (second, number & 15)]
        case "DELETE_FAST":
            return [("take", number), _POP]
        case "LOAD_DEREF":
            return [("load_cell", (number, value))]
        case "STORE_DEREF":
            return [("store_cell", (number, value))]
        case "LOAD_GLOBAL":
            nulls = [_NULL] * (number & 1)
            return (
                [("global", value), *nulls] if VERSION >= (3, 13) else [*nulls, ("global", value)]
            )
        case "LOAD_ATTR" | "LOAD_METHOD":
            is_method = name == "LOAD_METHOD" or (VERSION >= (3, 12) and number & 1)
            return [("attribute", value), _NULL][: 1 + is_method]
        case "LOAD_SUPER_ATTR":
            # The stack holds `super`, the class and the object, as for a call of a method.
            parent = [("call", (1, ())), ("attribute", value)]
            return [*parent, _NULL] if number & 1 else parent
        case "IMPORT_FROM":
            return [("copy", 1), ("attribute", value)]
        case "BINARY_OP":
            return [_apply(OPERATORS[instruction.argrepr], 2)]
        case "COMPARE_OP":
            to_bool = VERSION >= (3, 13) and bool(number & 16)
            return [_apply(OPERATORS[value], 2), _apply(bool, 1)][: 1 + to_bool]
        case "IS_OP":
            return [_apply(operator.is_, 2), _NOT][: 1 + number]
        case "CONTAINS_OP":
            return [_apply(is_in, 2), _NOT][: 1 + number]
        case "BUILD_SLICE":
            return [_apply(slice, number)]
        case "BUILD_STRING":
            return [_apply(join_text, number)]
        case "BUILD_MAP":
            return [("build", (dict, 2 * number))]
        case "BUILD_CONST_KEY_MAP":
            return [_POP, ("build_dict", constant)]
        case "CONVERT_VALUE":
            return [("apply", (_CONVERSIONS[number], 1))]
        case "FORMAT_VALUE":
            count = 2 if number & 4 else 1
            convert = [("swap", count), ("apply", (_CONVERSIONS[number & 3], 1)), ("swap", count)]
            return [*(convert if number & 3 else []), _apply(format, count)]
        case "UNPACK_SEQUENCE":
            return [("unpack", (number, None))]
        case "UNPACK_EX":
            return [("unpack", (number & 255, number >> 8))]
        case "CALL":
            return [("call", (number, ()))]
        case "CALL_KW":
            return [_POP, ("call", (number, constant))]
        case "CALL_FUNCTION_EX":
            has_keywords = VERSION >= (3, 14) or number & 1
            return [*([] if has_keywords else [_NULL]), ("call_unpacked", None)]
        case "MAKE_FUNCTION":
            parts = (CLOSURE, ANNOTATIONS, KEYWORD_DEFAULTS, DEFAULTS)
            given = [("function_part", part) for part in parts if number & part]
            return [_POP, ("function", constant), *given]
        case "JUMP_FORWARD" | "JUMP_BACKWARD" | "JUMP_BACKWARD_NO_INTERRUPT":
            return [("jump", (value, None))]
        case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
            return [("copy", 1), ("jump_if", (value, "TRUE" in name)), _POP]
        case "FOR_ITER":
            # From 3.12 on, the jump passes over the instructions that would pop the iterator.
            advance: Op = "next", (value + 2 * min(VERSION[1] - 11, 2), None)
            return [_POP, advance, _NULL, ("swap", 2)] if _LOOP_INDEX else [advance]
    # Of any other instruction, only what it does to the depth of the stack is known.
    effect = functools.partial(dis.stack_effect, instruction.opcode, instruction.arg)
    unknown: Op = "unknown", (name, effect(jump=False))
    if instruction.opcode in dis.hasjrel:
        return [unknown, ("fork", (value, effect(jump=True) - effect(jump=False)))]
    return [unknown]


JUMPS = frozenset({"jump", "jump_if", "jump_if_none", "next", "fork"})


class Code:
    """Jumps are `(index, condition)`, and variables are numbered as in a CPython frame."""

    def __init__(self, code: CodeType) -> None:
        self.source = code
        self.ops: list[Op] = []
        self.lines: list[int] = []
        self.catches = False
        self.is_generator = bool(code.co_flags & _GENERATOR)
        self.first_free = len({*code.co_varnames, *code.co_cellvars})
        self.slots = self.first_free + len(code.co_freevars)

        bytecode = dis.Bytecode(code)
        indices: dict[int, int] = {}
        constant: Any = None
        keywords, line = (), code.co_firstlineno
        bare_super = [("global", "super"), ("call", (0, ()))]
        for instruction in bytecode:
            indices[instruction.offset] = len(self.ops)
            ops = _translate(instruction, constant)
            if instruction.opname == "LOAD_CONST":
                constant = instruction.argval
            elif instruction.opname == "KW_NAMES":
                keywords = code.co_consts[instruction.arg or 0]
            elif instruction.opname == "CALL":
                ops, keywords = [("call", (instruction.arg, keywords))], ()
                if self.ops[-1:] + ops == bare_super and "__class__" in code.co_freevars:
                    ops = [*self._super_arguments(), ("call", (2, ()))]
            self.catches |= instruction.opname == "PUSH_EXC_INFO"
            line = (instruction.positions and instruction.positions.lineno) or line
            self.ops += ops
            self.lines += [line] * len(ops)
        for index, (name, argument) in enumerate(self.ops):
            if name in JUMPS:
                self.ops[index] = name, (indices[argument[0]], argument[1])

        self.handlers: dict[int, tuple[int, int, int]] = {}
        """For each guarded instruction: its handler, the stack that is kept, and what is pushed."""
        for entry in bytecode.exception_entries if self.catches else ():  # type: ignore[attr-defined]
            for index in range(indices[entry.start], indices.get(entry.end, len(self.ops))):
                self.handlers[index] = indices[entry.target], entry.depth, 1 + entry.lasti

    def _super_arguments(self) -> list[Op]:
        """What `super()` finds in the frame: the method's class and its first argument."""
        code = self.source
        if not code.co_argcount:
            return [("unknown", ("super() outside a method", 2))]
        first, cls = code.co_varnames[0], self.first_free + code.co_freevars.index("__class__")
        own: Op = ("load_cell", (0, first)) if first in code.co_cellvars else ("load", 0)
        return [("load_cell", (cls, "__class__")), own]

    def place(self, index: int) -> str:
        return f"{self.source.co_filename}:{self.lines[index]}"

    def bind(
        self,
        args: list[Any],
        kwargs: dict[str, Any],
        default: Callable[[str, int | None], Any],
        pack: Callable[[Any], Any],
    ) -> list[Any]:
        """The variables at the start of a call, or TypeError if the arguments do not fit.

        `default` gets a parameter's name and, unless it is keyword-only, its position from the end.
        `pack` gets the surplus arguments, as a tuple or a dict.
        """
        code, kwargs = self.source, dict(kwargs)
        count, names = code.co_argcount, code.co_varnames
        slots = args[:count]
        for index in range(len(slots), count + code.co_kwonlyargcount):
            if names[index] in kwargs and index >= code.co_posonlyargcount:
                slots.append(kwargs.pop(names[index]))
            else:
                slots.append(default(names[index], index - count if index < count else None))
        if any(name in kwargs for name in names[code.co_posonlyargcount : len(slots)]):
            raise TypeError("an argument is given twice")
        for flag, surplus in ((_VARARGS, tuple(args[count:])), (_VARKEYWORDS, kwargs)):
            if code.co_flags & flag:
                slots.append(pack(surplus))
            elif surplus:
                raise TypeError("too many arguments")
        return slots + [NULL] * (self.slots - len(slots))


@functools.lru_cache(maxsize=512)
def _decode(code: CodeType, _file: str) -> Code:
    return Code(code)


def decode(code: CodeType) -> Code:
    # Code objects from different files may be equal.
    return _decode(code, code.co_filename)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions which it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def rearrange(stack: list[Any], name: str, depth: Any) -> None:
    """Runs one of the instructions that only move items of the stack."""
    if name == "null":
        stack.append(NULL)
    elif name == "pop":
        stack.pop()
    elif name == "copy":
        stack.append(stack[-depth])
    else:
        stack[-1], stack[-depth] = stack[-depth], stack[-1]


def pop_many(stack: list[Any], count: int) -> list[Any]:
    items = stack[len(stack) - count :]
    del stack[len(stack) - count :]
    return items


def pop_unpacked_call(stack: list[Any]) -> tuple[Any, Any, Any]:
    """The callable, `*args` and `**kwargs` of a `call_unpacked`. The last may be `NULL`."""
    kwargs = stack.pop()
    function, (args,), _ = pop_call(stack, 1, ())
    return function, args, kwargs


def pop_call(stack: list[Any], count: int, names: tuple[str, ...]) -> tuple[Any, list[Any], Any]:
    """The callable, arguments and keyword arguments of a `call`."""
    function, *args = (item for item in pop_many(stack, count + 2) if item is not NULL)
    return function, args, dict(zip(names, pop_many(args, len(names)), strict=True))
