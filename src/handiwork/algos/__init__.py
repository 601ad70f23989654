"""The algorithms. Configs import no JAX; a learner is imported when a run begins."""

from handiwork.algos.interface import AlgoConfig
from handiwork.algos.ppo.config import PPOConfig
from handiwork.algos.sac.config import SACConfig

ALGORITHMS: dict[str, type[AlgoConfig]] = {PPOConfig.name: PPOConfig, SACConfig.name: SACConfig}
