"""Parks a thread in each of several kinds of Python frame, until standard input ends.

Each thread first prints its own stack, as a line of JSON: [[function, file, line], ...].
"""
import json
import os
import sys
import threading


def own_stack():
    stack, frame = [], sys._getframe(1)
    while frame:
        stack.insert(0, [frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    return json.dumps(stack).encode() + b"\n"


def park():
    return os.write(1, own_stack()), os.read(0, 1)


def generator():
    yield 1
    yield park()


def delegating():
    yield from generator()


def in_generators():
    return [item for item in delegating()]


async def inner_coroutine():
    park()


async def outer_coroutine():
    await inner_coroutine()


def in_coroutines():
    outer_coroutine().send(None)


def through_c(depth=3):
    return sorted([0],
                  key=lambda _: through_c(depth - 1) if depth else park())


class Model:
    def __init__(self, last):
        if last:
            park()


def in_specialized_constructor():
    for count in range(1000):
        Model(count == 999)


def in_handler():
    try:
        raise ValueError
    except ValueError:
        park()


def run(source, file):
    exec(compile(source, file, "exec"), {"park": park})


def with_wide_names():
    run("def größe(): 训练()\ndef 训练(): 𠮷()\ndef 𠮷(): park()\ngröße()", "/données/模型/🙂.py")


def with_long_line_table():
    """The last call's line is far before that of its argument."""
    run("x = 0\n" + "x = x + 1\n\n" * 5000 + "\n" * 70000 +
        "(lambda _: park())(" + "\n" * 300 + "x)", "/" + "folder/" * 60 + "long.py")


for target in (in_generators, in_coroutines, through_c, in_specialized_constructor, in_handler,
               with_wide_names, with_long_line_table):
    threading.Thread(target=target, daemon=True).start()
park()
