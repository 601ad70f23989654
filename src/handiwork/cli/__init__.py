"""The ``handiwork`` command. Each subcommand is a module with ``main(arguments)``."""

import gc
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from handiwork import registry
from handiwork.compat import kinitro
from handiwork.errors import HandiworkError, InputError, check_choice
from handiwork.run.signals import exit_if_cut_short
from handiwork.user_modules import plugins

_COMMANDS = {
    "train": "Train a policy, then score it on the stock simulator",
    "sweep": "Train many runs on a Dask cluster, and compare them",
    "eval": "Score a policy",
    "demos": "Record a policy's episodes, to learn from",
    "video": "Film a policy, its failures, or demonstrations",
    "play": "Drive the arm from the keyboard, and record demonstrations",
    "report": "Write a page, a table or a figure about runs, evaluations or demonstrations",
    "serve": "Answer Kinitro's or openpi's clients",
    "export": "Write a policy as a Kinitro submission or an ONNX graph",
    "tasks": "List the tasks and suites",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Exit status: 0 done, 2 bad input, 1 any other failure."""
    first, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    log, notices = logging.getLogger("handiwork"), logging.StreamHandler()
    notices.setFormatter(logging.Formatter("handiwork: %(message)s"))
    log.handlers, log.propagate = [notices], False
    log.setLevel(logging.INFO)
    if arguments is None:  # importing JAX and tracing make many objects, and next to no garbage
        gc.set_threshold(100_000)
    try:
        if first in ("-h", "--help"):
            print("usage: handiwork COMMAND [OPTIONS]\n")
            print(*(f"  {name:8}{summary}" for name, summary in _COMMANDS.items()), sep="\n")
            print("\n`handiwork COMMAND --help` lists a command's options. Each also takes")
            print("--plugin MODULE, which imports your own algorithm or kind of policy first.")
        elif first == "--version":
            print("handiwork", version("handiwork"))
        else:
            first = kinitro.COMMANDS.get(first.lower(), first)
            command = check_choice("the command", first, tuple(_COMMANDS))
            import_module(f"handiwork.cli.{command}").main(_without_plugins(rest))
    except (HandiworkError, OSError, MemoryError) as error:
        print(f"handiwork: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("handiwork: interrupted", file=sys.stderr)
        return 1
    finally:
        log.handlers, log.propagate = [], True
        if arguments is None:  # the process is ours to end
            exit_if_cut_short()
            gc.freeze()  # or Python would walk all of them once more as it ends
    return 0


def _without_plugins(arguments: list[str]) -> list[str]:
    """Import each ``--plugin MODULE``, which the other flags may depend on."""
    rest, words = [], iter(arguments)
    plugins.clear()
    for word in words:
        flag, equals, value = word.partition("=")
        if flag != "--plugin":
            rest.append(word)
        elif (module := value if equals else next(words, "")) and not module.startswith("-"):
            registry.load_plugin(module)
        else:
            raise InputError("--plugin takes the name of a module, as in --plugin my_policy")
    return rest
