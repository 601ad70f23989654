"""The algorithms. Configs import no JAX; a learner is imported when a run begins."""

from handiwork.algos.interface import AlgoConfig
from handiwork.algos.ppo.config import PPOConfig

ALGORITHMS: dict[str, type[AlgoConfig]] = {config.name: config for config in (PPOConfig,)}
