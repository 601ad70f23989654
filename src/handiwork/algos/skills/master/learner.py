"""The master's learner: collect choices with the current policy, and feed them to the update."""

import jax
import numpy as np

from handiwork.algos.skills.master.rollouts import MOST_PER_STEP, DecisionCollector
from handiwork.algos.skills.master.update import Batch, State, update
from handiwork.algos.skills.master_config import MasterConfig
from handiwork.algos.skills.networks.master import Master, MasterInputs, MasterNetwork
from handiwork.algos.skills.policy import SkillPolicy
from handiwork.algos.skills.vision.occupancy import downsampled
from handiwork.algos.skills.vision.preprocessing import Preprocessor
from handiwork.errors import InputError
from handiwork.files import Tree, arrays_digest
from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Collector
from handiwork.learn.optimisers import fresh_adam
from handiwork.learn.stored import from_stored, to_stored
from handiwork.policy.encoder import Encoder
from handiwork.policy.layers import Layers, initial_weights
from handiwork.sim.ur5.pool import UR5Pool
from handiwork.sim.ur5.scene import SUCCESS_REWARD


class MasterLearner(Learner):
    def __init__(self, config: MasterConfig, collector: Collector, seed: int) -> None:
        pool = collector.pool
        assert isinstance(pool, UR5Pool) and config.input_type and config.inputs
        self._config, self._collector, self._scene = config, collector, pool.scene
        self._rng = np.random.default_rng([seed, 1])
        self._skills = skills = config.cloned_skills(pool.settings.suite)
        preprocessor: Preprocessor | None = None
        states, maps = pool.observations(), (1, pool.sizes[0])
        if skills:
            preprocessor, network = skills.network.preprocessor, skills.network
            last = network.features(Layers(np, skills.weights), *network.blank_inputs())
            maps = last.shape[1], last.shape[3] * network.num_skills
        elif pool.name.views:
            preprocessor = Preprocessor("map", config.input_type)
            maps = 1, downsampled(np.zeros((1, *preprocessor.shape), np.uint8)).size
        self._encoder = Encoder.fit(config.inputs, states[:, :0] if preprocessor else states, 0)
        history = config.action_memory, config.recency, config.add_timestep
        self._observes = MasterInputs(preprocessor, *history)
        count = len(pool.scene.skills)
        kernel = config.master_conv_filters if config.master_type == "conv" else None
        others = self._observes.others(count)
        self._network = MasterNetwork(maps, others, count, config.widths, kernel)
        # The critic starts at zero, so nothing moves the actor until there has been a reward.
        weights = initial_weights(self._network.shapes(), self._rng, gain=1.0)
        self._learned = State(weights, fresh_adam(weights))
        self._decisions = DecisionCollector(collector, self.policy())

    def policy(self) -> SkillPolicy:
        config, skills = self._config, self._skills
        weights = {name: np.array(array) for name, array in self._learned.weights.items()}
        moments = np.array([self._encoder.mean, self._encoder.std])
        master = Master(self._observes, self._network, weights, moments)
        timescales = config.timescales(self._scene) if config.hrlbc_setup else ()
        task = self._collector.pool.tasks[0]
        return SkillPolicy(task, master, skills, timescales, config.check_skills_silency)

    def iterate(self, progress: float) -> dict[str, float]:
        config, collector, policy, rng = self._config, self._collector, self.policy(), self._rng
        assert policy.master and config.decisions
        envs = collector.pool.num_envs
        if collector.cluster:
            found = self._decisions.collect_remotely(policy, config)
        else:
            how = config.augmentation, rng, config.render
            found = self._decisions.collect(policy, envs * config.decisions, *how)
        count, states = len(found["skills"]), found["inputs"][:, : len(self._encoder.mean)]
        found |= {name: policy.master.normalised(found[name]) for name in ("inputs", "next_inputs")}
        found |= {"rewards": found["rewards"] / SUCCESS_REWARD, "real": np.ones(count, bool)}
        spare = envs * (config.decisions + MOST_PER_STEP) - count
        batch = Batch(**{n: np.pad(a, [(0, spare), (0, 0)][: a.ndim]) for n, a in found.items()})
        size = envs * config.decisions // config.num_gradient_steps
        passes = [rng.permutation(count) for _ in range(config.num_epochs)]
        order = np.array(passes)[:, : size * config.num_gradient_steps].reshape(-1, size)
        decay = np.float32(config.decay_at(progress))
        self._learned, metrics = update(config, self._network, self._learned, batch, order, decay)
        self._encoder = self._encoder.updated(states.astype(np.float64))
        shares = np.bincount(found["skills"], minlength=len(self._scene.skills)) / count
        return {name: float(value) for name, value in jax.device_get(metrics).items()} | {
            f"metrics/skill_{skill}_share": share for skill, share in enumerate(shares.tolist())
        }

    def state(self) -> Tree:
        return {
            "learned": to_stored(self._learned),
            "encoder": self._encoder.state(),
            "decisions": self._decisions.state(),
            "random": dict(self._rng.bit_generator.state),
            "skills": self._digest(),
        }

    def restore(self, state: Tree) -> None:
        if state["skills"] != self._digest():
            raise InputError(
                f"cannot resume: {self._config.checkpoint_path} does not hold the skills that this "
                "run began with; its own policy.safetensors does"
            )
        self._learned = from_stored(self._learned, state["learned"])
        self._encoder = Encoder.from_state(state["encoder"])
        self._decisions.restore(state["decisions"])
        self._rng.bit_generator.state = state["random"]

    def _digest(self) -> str:
        return arrays_digest(self._skills.arrays() if self._skills else {})
