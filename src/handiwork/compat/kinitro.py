"""The command lines of Kinitro's agent template."""

COMMANDS = {"server": "serve"}
EVAL_FLAGS = {"--steps": "--max-steps", "--seed": "--goal-seed"}
