"""What programs may rely on. A name may be added here, and never taken away."""

import re
from importlib import import_module
from pathlib import Path

import pytest

PUBLIC = {
    "handiwork": """Agent AgentEvaluator BCConfig Camera CameraConfig DAggerConfig HandiworkError
        HyPEConfig HyPERConfig InputError MAMLConfig MasterConfig MetaPolicy PEARLConfig PPOConfig
        RL2Config RLAgent SACConfig SkillsConfig TD3Config evaluate goal_images load load_demos
        load_reward make record train video Demonstration IQLConfig TD3BCConfig export register
        report save_demos sweep TRPOConfig""",
    "handiwork.tasks": "Frame Vec distance grasp ground_distance near rotated shifted",
    "handiwork.learners": """AlgoConfig Collector Demos Encoder Learner NetworkConfig NetworkPolicy
        Rollout TrainedPolicy fit_differences""",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_code_and_the_manual_have_exactly_these(name):
    module, wanted = import_module(name), sorted(PUBLIC[name].split())
    assert sorted(module.__all__) == wanted and all(hasattr(module, each) for each in wanted)
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    table = page.split(f"| `{name}.` |")[1].split("\n\n")[0]
    assert sorted(re.findall(r"`(\w+)`", table)) == wanted
