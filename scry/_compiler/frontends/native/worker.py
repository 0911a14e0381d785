"""The program of a worker process, which runs the C++ in `scry._native` for `workers.py`.

It starts as a script, and imports little, because the first compile waits for it. Messages are
marshalled pairs of a kind and a value.
"""

import _thread
import marshal
import os
import sys
from _queue import SimpleQueue


def _compile_slang(*args: object) -> object:
    if "library" not in sys.modules:
        sys.path.append(os.path.normpath(os.path.join(__file__, "../../slang")))
    return __import__("library").compile_within_limits(*args)


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # glslang prints at times.
    requests: SimpleQueue[tuple[str, tuple[object, ...]]] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(marshal.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # The parent has gone, so no compile is worth finishing.

    def send(kind: str, value: object) -> None:
        replies.write(marshal.dumps((kind, value)))  # type: ignore[arg-type]
        replies.flush()

    def call_back(*args: object) -> object:
        send("call", args)
        return requests.get()[1]

    sys.path.append(os.path.normpath(os.path.join(__file__, "../../../..")))  # scry's folder
    try:
        native = __import__("_native")
    except ImportError as error:
        marshal.load(sys.stdin.buffer)
        send("missing", str(error))
        return
    # Only now: on Windows, loading a library can wait for a read of stdin that is under way.
    _thread.start_new_thread(listen, ())
    while True:
        name, args = requests.get()
        try:
            function = _compile_slang if name == "compile_slang" else getattr(native, name)
            send("done", function(*(call_back if a is ... else a for a in args)))
        except native.Error as error:
            send("refused", error.args)


if __name__ == "__main__":
    main()
