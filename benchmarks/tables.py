"""Rebuild the tables of the docs from the records; ``--check`` only compares."""

import re
from collections import ChainMap

from pages import costs, from_others, from_pixels, from_reward, published
from pages.cells import PAGE, fill

_ALGORITHMS = "sac", "ppo", "td3", "trpo", "dagger"
_WALKING = *from_others.COMPARED_ON, "Humanoid-v5"
_REACHING = "assembly-v3", "basketball-v3", "pick-place-v3", "AntMaze_UMaze-v4", "AntMaze_Large-v4"


def main() -> None:
    tables = {algorithm: from_reward.training(algorithm) for algorithm in _ALGORITHMS}
    tables["inverse_walking"] = from_others.inverse(*_WALKING)
    tables["inverse_reaching"] = from_others.inverse(*_REACHING)
    builders = ChainMap(*map(vars, (costs, from_others, from_pixels, from_reward, published)))
    for name in re.findall(r"<!-- (\w+) -->", PAGE.read_text(encoding="utf-8")):
        tables[name] = tables.get(name) or builders[name]()
    fill(PAGE, tables)
    fill(PAGE.with_name("own-policy.md"), {"protocols": tables["protocols"]})


if __name__ == "__main__":
    main()
