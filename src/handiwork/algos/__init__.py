"""The algorithms. Configs import no JAX; a learner is imported when a run begins."""

from handiwork.algos.imitation.config import BCConfig, CameraConfig, DAggerConfig
from handiwork.algos.interface import AlgoConfig
from handiwork.algos.inverse.config import HyPEConfig, HyPERConfig
from handiwork.algos.meta.config import MAMLConfig, PEARLConfig, RL2Config
from handiwork.algos.ppo.config import PPOConfig
from handiwork.algos.sac.config import SACConfig
from handiwork.algos.skills.config import SkillsConfig
from handiwork.algos.skills.master_config import MasterConfig

ALGORITHMS: dict[str, type[AlgoConfig]] = {
    config.name: config
    for config in (
        *(PPOConfig, SACConfig),
        *(BCConfig, DAggerConfig, CameraConfig),
        *(HyPEConfig, HyPERConfig),
        *(RL2Config, MAMLConfig, PEARLConfig),
        *(SkillsConfig, MasterConfig),
    )
}
