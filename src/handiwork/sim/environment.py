"""What an environment says about itself before a pool is made: its spaces, limits and abilities."""

from dataclasses import dataclass

SAWYER_SIZES = (39, 4)  # of Meta-World's observation and action


@dataclass(frozen=True)
class EnvironmentSpec:
    family: str  # which pool runs it, and which of an algorithm's tuned defaults apply
    longest_episode: int = 100_000
    sizes: tuple[int, int] | None = None  # of an observation and an action; else the pool's own
    sawyer: bool = False  # observations, actions and rewards have Meta-World's meaning
    fixed_goals: bool = False  # it has a list of goals; otherwise each episode has a new start
    terminates: bool = True  # it ends its own episodes, so none is cut off after a success
    snapshots: bool = False  # an episode can go on from a stored state, here or on another machine
    cameras: bool = False  # Meta-World's cameras can draw it
    shadows: bool = False  # we draw its videos, and can add shadows
    skills: bool = False  # it has scripted skills, for a master to choose among
    without_images: str | None = None  # if it observes images: the name under which it does not


METAWORLD = EnvironmentSpec(
    "metaworld",
    longest_episode=500,
    sizes=SAWYER_SIZES,
    sawyer=True,
    fixed_goals=True,
    terminates=False,
    snapshots=True,
    cameras=True,
    shadows=True,
)
UR5 = EnvironmentSpec("ur5", shadows=True, skills=True)
GYMNASIUM = EnvironmentSpec("gymnasium")
FAMILIES = {spec.family: spec for spec in (METAWORLD, UR5, GYMNASIUM)}
