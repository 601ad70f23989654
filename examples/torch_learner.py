"""A learner in PyTorch, with a network of its own: clipped policy gradients on a residual network.

pip install torch
PYTHONPATH=examples handiwork train torch_learner:TorchConfig --task reach --run-dir runs/torch
PYTHONPATH=examples handiwork eval --plugin torch_learner --model-path runs/torch
"""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from handiwork.learners import AlgoConfig, Encoder, Learner, TrainedPolicy

torch.set_num_threads(1)  # the simulator has the cores, and these matrices are small


class Network(nn.Module):
    """A residual block with a GELU under the actor, and a plain critic."""

    def __init__(self, inputs, width, actions):
        super().__init__()
        self.first, self.mean = nn.Linear(inputs, width), nn.Linear(width, actions)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.GELU(), nn.Linear(width, width))
        self.critic = nn.Sequential(nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 1))
        self.log_std = nn.Parameter(torch.full((actions,), -0.5))
        nn.init.zeros_(self.mean.weight)

    def forward(self, inputs):
        features = self.first(inputs)
        means = self.mean(torch.tanh(features + self.block(features)))
        return torch.distributions.Normal(means, self.log_std.exp())


def as_arrays(tensors):
    return {name: tensor.detach().numpy().copy() for name, tensor in tensors.items()}


def as_tensors(arrays):
    return {name: torch.tensor(array) for name, array in arrays.items()}


@dataclass(frozen=True, eq=False)
class TorchPolicy(TrainedPolicy):
    kind = "torch_residual"

    tasks: tuple
    encoder: Encoder
    network: Network
    bounds: np.ndarray
    sizes: tuple

    observation_size = property(lambda self: self.sizes[0])
    action_size = property(lambda self: self.sizes[1])

    @torch.no_grad()
    def means(self, obs, task_ids):
        return self.network(torch.from_numpy(self.encoder(obs, task_ids))).mean.numpy()

    def step(self, carry, obs, task_ids):
        low, high = self.bounds
        return carry, low + (high - low) * (self.means(obs, task_ids).clip(-1, 1) + 1) / 2

    def header(self):
        return {"tasks": self.tasks, "features": self.encoder.features, "sizes": self.sizes}

    def arrays(self):
        scales = {"mean": self.encoder.mean, "std": self.encoder.std}
        return as_arrays(self.network.state_dict()) | scales | {"bounds": self.bounds}

    @classmethod
    def from_stored(cls, header, arrays):
        tasks, bounds = tuple(header["tasks"]), arrays.pop("bounds")
        encoder = Encoder(header["features"], arrays.pop("mean"), arrays.pop("std"), len(tasks))
        network = Network(encoder.size, len(arrays["first.bias"]), bounds.shape[1])
        network.load_state_dict(as_tensors(arrays))
        return cls(tasks, encoder, network, bounds, tuple(header["sizes"]))


@dataclass(frozen=True, kw_only=True)
class TorchConfig(AlgoConfig):
    """Clipped policy gradients with a learned baseline, in PyTorch."""

    name = "torch_learner"
    starts_from = TorchPolicy
    structure = (*AlgoConfig.structure, "width")

    width: int = 64
    """The width of the actor's layers."""
    rollout_steps: int = 25
    """Steps per environment between updates."""
    gamma: float = 0.95
    """The discount."""

    def defaults(self, suite, start):
        return {"envs_per_task": 64, "episode_steps": 100, "learning_rate": 2e-3}

    def default_steps(self, suite):
        return 300_000

    def learner(self, collector, seed, start):
        return TorchLearner(self, collector, seed, start)


class TorchLearner(Learner):
    def __init__(self, config, collector, seed, start):
        self.config, self.collector, pool = config, collector, collector.pool
        self.rng, actions = np.random.default_rng(seed), pool.sizes[1]
        moves = self.rng.uniform(-1, 1, (pool.num_envs, actions))
        first = collector.collect(lambda obs, task_ids: moves, 20)
        self.scale = (1 - config.gamma) / (np.abs(first.rewards).max() + 1e-8)  # values near 1
        if start and start.tasks != pool.tasks:
            raise ValueError(f"the starting policy is for {start.tasks}, not {pool.tasks}")
        torch.manual_seed(seed)
        encoder = Encoder.fit(config.inputs, np.concatenate(first.obs), len(pool.tasks))
        network = Network(encoder.size, config.width, actions)
        self.current = TorchPolicy(pool.tasks, encoder, network, pool.action_bounds, pool.sizes)
        if start:  # which must stay as it is
            self.current = replace(start, network=copy.deepcopy(start.network))
        self.network = self.current.network
        self.adam = torch.optim.Adam(self.network.parameters(), eps=1e-5)

    def explore(self, obs, task_ids):
        means, std = self.current.means(obs, task_ids), self.network.log_std.detach().exp().numpy()
        return means + std * self.rng.standard_normal(means.shape, np.float32)

    @torch.no_grad()
    def advantages(self, steps, inputs):
        """By generalised advantage estimation. Also the returns."""
        next_inputs = torch.from_numpy(self.current.encoder(steps.next_obs, steps.task_ids))
        values, following = (self.network.critic(x)[..., 0].numpy() for x in (inputs, next_inputs))
        gamma, going = self.config.gamma, ~(steps.terminated | steps.truncated)
        advantages = self.scale * steps.rewards + gamma * ~steps.terminated * following - values
        for step in reversed(range(len(advantages) - 1)):
            advantages[step] += 0.9 * gamma * going[step] * advantages[step + 1]
        standardised = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        return torch.tensor(np.array([standardised, advantages + values], np.float32))

    def iterate(self, progress):
        steps = self.collector.collect(self.explore, self.config.rollout_steps)
        inputs = torch.from_numpy(self.current.encoder(steps.obs, steps.task_ids))
        actions, (advantages, returns) = torch.tensor(steps.actions), self.advantages(steps, inputs)
        old_log_probs = self.network(inputs).log_prob(actions).sum(-1).detach()
        self.adam.param_groups[0]["lr"] = self.config.learning_rate_at(progress)
        for _ in range(12):
            ratios = (self.network(inputs).log_prob(actions).sum(-1) - old_log_probs).exp()
            gains = torch.minimum(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages)
            loss = (self.network.critic(inputs)[..., 0] - returns).square().mean() - gains.mean()
            self.adam.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            self.adam.step()
        return {"losses/loss": loss.item()}

    def policy(self):
        return self.current

    def state(self):
        adam = {str(i): as_arrays(own) for i, own in self.adam.state_dict()["state"].items()}
        weights = as_arrays(self.network.state_dict())
        return {"weights": weights, "adam": adam, "random": self.rng.bit_generator.state}

    def restore(self, state):
        self.rng.bit_generator.state = state["random"]
        self.network.load_state_dict(as_tensors(state["weights"]))
        moments = {int(i): as_tensors(own) for i, own in state["adam"].items()}
        self.adam.load_state_dict(self.adam.state_dict() | {"state": moments})
