"""LeRobot itself trains on our dataset, and evaluates on our simulator.

This runs only if LEROBOT_PYTHON names the Python of an environment that was set up with
`pip install . ./plugins/lerobot_env_handiwork "lerobot[training]"`.
"""

import json
import os
import subprocess

import pytest

import handiwork

PYTHON = os.environ.get("LEROBOT_PYTHON")
TRAIN = """-m lerobot.scripts.lerobot_train --dataset.repo_id=local/demos --dataset.root=demos
    --policy.type=act --policy.device=cpu --policy.pretrained_backbone_weights=null
    --policy.dim_model=32 --policy.dim_feedforward=32 --policy.chunk_size=4
    --policy.n_action_steps=4 --policy.push_to_hub=false --trackio.enable=false
    --steps=2 --batch_size=2 --num_workers=0 --output_dir=run"""
EVALUATE = """-m lerobot.scripts.lerobot_eval --policy.path=run/checkpoints/last/pretrained_model
    --env.type=handiwork --env.task=push-v3,reach --env.prompts=demos --env.actions_per_query=4
    --eval.n_episodes=3 --eval.batch_size=2 --eval.max_episode_steps=5 --output_dir=scores"""


@pytest.mark.skipif(not PYTHON, reason="LEROBOT_PYTHON is not set")
def test_its_trainer_takes_our_dataset_and_its_evaluation_our_simulator(tmp_path):
    settings = {"episodes": 2, "max_steps": 3, "keep_failed": True, "format": "lerobot"}
    settings["prompts"] = tmp_path / "prompts.json"
    settings["prompts"].write_text('{"push-v3": "Push", "reach-v3": "Reach"}')
    handiwork.record("expert", "push,reach", tmp_path / "demos", **settings)
    variables = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    for command in TRAIN, EVALUATE:
        subprocess.run([PYTHON, *command.split()], cwd=tmp_path, env=variables, check=True)
    scores = json.loads((tmp_path / "scores/eval_info.json").read_text())
    prompts = json.loads((tmp_path / "scores/task_descriptions.json").read_text())
    assert scores["overall"]["n_episodes"] == 6 and list(prompts.values()) == ["Push", "Reach"]
