"""Domain randomization: the parameters that may vary, and the values that episodes have drawn.

An episode's values and its noise are functions of one whole number, its key. So they survive a
snapshot, and come out the same on either simulator and in a pool of any size.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from handiwork.errors import InputError, check_choice, check_integer, check_number
from handiwork.files import Arrays
from handiwork.settings import Rule
from handiwork.sim.actions import Actions

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

MAX_DELAY = 8
KEYS = 2**31


class Parameter(NamedTuple):
    neutral: float
    lowest: float
    highest: float


PARAMETERS = {
    "mass": Parameter(1.0, 0.05, 20.0),
    "friction": Parameter(1.0, 0.01, 10.0),
    "damping": Parameter(1.0, 0.1, 10.0),
    "size": Parameter(1.0, 0.5, 1.5),
    "colour": Parameter(0.0, 0.0, 1.0),
    "lighting": Parameter(1.0, 0.1, 3.0),
    "action_delay": Parameter(0, 0, MAX_DELAY),
    "observation_noise": Parameter(0.0, 0.0, 0.1),
    "texture": Parameter(0.0, 0.0, 1.0),
    "light_direction": Parameter(0.0, 0.0, 0.7),
    "camera_pose": Parameter(0.0, 0.0, 0.3),
}
# The columns of an episode's drawn values. Those before COLOUR scale the model.
MASS, FRICTION, DAMPING, SIZE, COLOUR, LIGHTING, DELAY, NOISE, KEY = range(9)
TEXTURE, LIGHT_DIRECTION, CAMERA_POSE = range(9, 12)
COLUMNS = {name: index + (index >= KEY) for index, name in enumerate(PARAMETERS)}
NEUTRAL = np.insert([parameter.neutral for parameter in PARAMETERS.values()], KEY, 0.0)
_POSITIONS = np.array([0, 1, 2, 4, 5, 6, 11, 12, 13])  # in an observation's current values
_PREVIOUS = 18


@dataclass(frozen=True)
class Ranges(Rule):
    """Takes ``{"mass": (0.5, 2)}`` or words like ``mass=0.5:2``, and gives such words."""

    def check(self, name: str, value: Any) -> tuple[str, ...]:
        return tuple(
            f"{key}={_text(low)}" + f":{_text(high)}" * (high != low)
            for key, (low, high) in read_ranges(name, value).items()
        )


def read_ranges(name: str, value: Any) -> dict[str, tuple[float, float]]:
    ranges = {}
    for key, ends in named_numbers(name, value).items():
        if not 1 <= len(ends) <= 2:
            raise InputError(f"{name}: {key} takes one number or two, as in {key}=LOW:HIGH")
        if ends[0] > ends[-1]:
            raise InputError(f"{name}: the range of {key} is empty, as {ends[0]:g} > {ends[1]:g}")
        ranges[key] = ends[0], ends[-1]
    return ranges


def named_numbers(name: str, value: Any) -> dict[str, list[float]]:
    """Checked numbers for each parameter named, in the order of `PARAMETERS`."""
    if value is None:
        return {}
    if isinstance(value, Mapping):
        given = [(k, np.ravel(np.array(v, object)).tolist()) for k, v in value.items()]
    else:
        words = value if isinstance(value, list | tuple) else [value]
        junk, *parts = re.split(r"([A-Za-z][\w-]*)\s*=", " ".join(map(str, words)))
        if junk.strip():
            raise InputError(f"write {name} as in mass=0.5:2, not {junk.strip()!r}")
        given = list(zip(parts[::2], map(_numbers, parts[1::2]), strict=True))
    found: dict[str, list[float]] = {}
    for typed, numbers in given:
        spelled = re.sub(r"colou?rs?", "colour", str(typed).lower()).replace("textures", "texture")
        if (key := check_choice(f"a name in {name}", spelled, tuple(PARAMETERS))) in found:
            raise InputError(f"{name} has {key} twice")
        check: Any = check_integer if key == "action_delay" else check_number
        found[key] = [check(f"{name}: {key}", number, *PARAMETERS[key][1:]) for number in numbers]
    return {key: found[key] for key in PARAMETERS if key in found}


def _numbers(text: str) -> list[Any]:
    def number(word: str) -> Any:
        try:
            return float(word)
        except ValueError:
            return word

    return [number(word) for word in re.findall(r"[^\s,:;()\[\]]+", text.replace("..", ":"))]


def _text(number: float) -> str:
    return np.format_float_positional(float(number), trim="-")


def uniform(*counters: ArrayLike) -> Floats:
    """Numbers between 0 and 1 that look random, from whole ones. The mixing is SplitMix64's."""
    x = np.zeros(1, np.uint64)
    for counter in counters:
        x = x + np.asarray(counter).astype(np.uint64) + 0x9E3779B97F4A7C15
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
        x = (x ^ x >> 27) * 0x94D049BB133111EB
        x ^= x >> 31
    return ((x >> 12) + 0.5) / 2.0**52


def with_noise(obs: Floats, drawn: Floats, steps: Ints) -> Floats:
    """Observations (..., 39) after ``steps`` (...), for episodes with ``drawn`` (..., 12)."""
    obs, keys = obs.copy(), drawn[..., KEY, None]
    for first, when in (0, steps), (_PREVIOUS, np.maximum(steps - 1, 0)):
        radius, turn = (uniform(keys, when[..., None], _POSITIONS, part) for part in range(2))
        noise = np.sqrt(-2.0 * np.log(radius)) * np.cos(2.0 * np.pi * turn)
        clean = obs[..., first + _POSITIONS]  # a missing object stays at zero
        obs[..., first + _POSITIONS] = clean + (clean != 0) * drawn[..., NOISE, None] * noise
    return obs


def pending_after(actions: Actions) -> Actions:
    """The last `MAX_DELAY` of an episode's actions so far, with zeros before its first."""
    return np.pad(actions[-MAX_DELAY:], [(max(MAX_DELAY - len(actions), 0), 0), (0, 0)])


def delayed(pending: Actions, drawn: Floats, actions: Actions) -> Actions:
    """What acts at each step of ``actions`` (envs, steps, 4), with ``pending`` before them."""
    steps = MAX_DELAY - drawn[:, DELAY, None].astype(np.int64) + np.arange(actions.shape[1])
    return np.take_along_axis(np.hstack([pending, actions]), steps[..., None], axis=1)


class Draws:
    """Each environment's drawn values, and its last actions, which a delay has yet to apply."""

    def __init__(self, vary: tuple[str, ...], num_envs: int, action_size: int) -> None:
        self.active = bool(vary)  # until then all is neutral, and stays out of snapshots
        self.values = np.tile(NEUTRAL, (num_envs, 1))
        self.pending = np.zeros((num_envs, MAX_DELAY, action_size), np.float32)
        self._ranges = read_ranges("vary", vary)

    def for_keys(self, keys: NDArray[Any]) -> Floats:
        values = np.tile(NEUTRAL, (len(keys), 1))
        values[:, KEY] = keys
        for name, (low, high) in self._ranges.items():
            share = uniform(keys, column := COLUMNS[name])
            whole = np.floor(low + (high + 1 - low) * share)
            values[:, column] = whole if column == DELAY else low + (high - low) * share
        return values

    def redrawn(self, values: Floats) -> Floats:
        """Some episodes' values, with new ones for the parameters that vary here."""
        varies = np.isin(np.arange(len(NEUTRAL)), [COLUMNS[name] for name in self._ranges])
        return np.where(varies, self.for_keys(values[:, KEY]), values)

    def begin(self, envs: Ints, keys: Ints | None, rng: np.random.Generator) -> None:
        if self._ranges:
            drawn = self.for_keys(rng.integers(KEYS, size=len(envs)) if keys is None else keys)
            self.values[envs], self.pending[envs] = drawn, 0.0
        elif self.active:
            self.values[envs], self.pending[envs] = NEUTRAL, 0.0

    def state(self) -> Arrays:
        return {"drawn": self.values, "pending": self.pending} if self.active else {}
