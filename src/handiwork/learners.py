"""What an algorithm from outside the package is built from."""

from handiwork.algos.interface import AlgoConfig, Learner
from handiwork.learn.inputs import Encoder
from handiwork.learn.rollouts import Collector, Rollout
from handiwork.policy.network import NetworkPolicy

__all__ = ["AlgoConfig", "Collector", "Encoder", "Learner", "NetworkPolicy", "Rollout"]
