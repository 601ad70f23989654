"""What an algorithm or a kind of policy from outside the package is built from."""

from handiwork.data.sources import Demos
from handiwork.learn.algorithm import AlgoConfig, Learner, NetworkConfig
from handiwork.learn.collector import Collector, Rollout
from handiwork.learn.differences import fit_differences
from handiwork.policy.encoder import Encoder
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.trained import TrainedPolicy

__all__ = [
    "AlgoConfig",
    "Collector",
    "Demos",
    "Encoder",
    "Learner",
    "NetworkConfig",
    "NetworkPolicy",
    "Rollout",
    "TrainedPolicy",
    "fit_differences",
]
