"""The flags of garage's SAC example for Meta-World: ``--env_name basketball-v2 --gpu 0``."""


def translated(arguments: list[str]) -> list[str]:
    """Our command line for theirs. ``--env_name`` brings their settings, if no preset is named."""
    flags = [word.partition("=")[0].replace("_", "-") for word in arguments]
    if "".join(arguments[:1]).lower() != "sac":
        return arguments
    words = list(arguments)
    for index, flag in enumerate(flags):
        _, equals, value = words[index].partition("=")
        if flag == "--env-name":
            words[index] = f"--task{equals}{value}"
        elif flag == "--gpu" and equals:
            words[index] = f"--device={_device(value)}"
        elif flag == "--gpu":
            words[index : index + 2] = "--device", *map(_device, words[index + 1 : index + 2])
    return words + ["--preset", "garage"] * ("--env-name" in flags and "--preset" not in flags)


def _device(gpu: str) -> str:
    return "cpu" if gpu.lower() == "none" else f"gpu:{gpu}" if gpu.isdecimal() else gpu
