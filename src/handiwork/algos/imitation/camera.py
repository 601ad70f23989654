"""DAgger from camera images: the actor learns on what a state estimator makes of them."""

from handiwork.algos.imitation.config import CameraConfig
from handiwork.algos.imitation.dagger import DAgger
from handiwork.files import Tree
from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Collector
from handiwork.learn.vision.perception import Perception
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.vision.camera import CameraPolicy


class CameraLearner(Learner):
    def __init__(
        self, config: CameraConfig, collector: Collector, seed: int, start: NetworkPolicy | None
    ) -> None:
        self._config, self._perception = config, Perception(config.vision, collector.pool, seed)
        self._dagger = DAgger(config, collector, seed, start, self._perception.estimate)

    def policy(self) -> CameraPolicy:
        return self._perception.policy(self._dagger.policy())

    def iterate(self, progress: float) -> dict[str, float]:
        metrics, rate = self._dagger.iterate(progress), self._config.learning_rate_at(progress)
        return metrics | self._perception.learn(self._config.rollout_steps, rate, progress)

    def state(self) -> Tree:
        return {"dagger": self._dagger.state()} | self._perception.state()

    def restore(self, state: Tree) -> None:
        self._dagger.restore(state["dagger"])
        self._perception.restore(state)
