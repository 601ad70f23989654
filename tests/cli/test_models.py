"""Every kind of MODEL works with every command that takes one, or is refused with the reason."""

from pathlib import Path

import pytest

from handiwork.cli import main

RUN = Path(__file__).parents[1] / "samples" / "run-format-3-ppo"
_TRAIN = "--steps 1 --envs-per-task 1 --episode-steps 24 --rollout-steps 24 --num-goals 1"
_TRAIN += " --no-score --no-tensorboard --run-dir out"
COMMANDS = {
    "eval": "eval --episodes 1 --max-steps 2 --sim native --no-tensorboard --model-path",
    "demos": "demos --episodes 1 --max-steps 2 --out out --model-path",
    "video": "video --max-steps 2 --size 32 --out out.gif --model-path",
    "onnx": "export --out out.onnx --model-path",
    "kinitro": "export --out out.tar.gz --model-path",
    "serve": "serve --model-path",
    "start": f"train ppo {_TRAIN} --model-path",
    "teach": f"train dagger {_TRAIN} --hidden-sizes 4 --batch-size 4 --teacher",
}
_NO_NETWORK = dict.fromkeys(("onnx", "kinitro", "start"), "has no network")
_IN_EPISODES = dict.fromkeys(
    ("onnx", "kinitro", "serve", "teach"), "cannot act on lone observations"
)
_PLAIN = {"start": "give one of the kind mlp"}
_SKILLS = {"onnx": "cannot be exported", "kinitro": "Kinitro plays", "teach": "has a memory"}
# Each model's task, and words of each refusal.
MODELS = {
    "file": (RUN / "policy.safetensors", "push", {}),
    "run": (RUN, "push", {}),
    "checkpoint": (RUN / "checkpoints" / "360", "push", {}),
    "expert": ("expert", "push", _NO_NETWORK),
    "random": ("random", "push", _NO_NETWORK),
    "function": (f"{__file__}:still", "push", _NO_NETWORK),
    "gymnasium": ("zoo:hopper", "Hopper-v5", {"kinitro": "Kinitro plays Meta-World"}),
    "camera": ("zoo:mt10-camera", "push", _PLAIN | {"teach": "needs a camera"}),
    "meta": ("zoo:ml10", "ML1:push", _PLAIN | _IN_EPISODES),
    "master": ("zoo:bowl", "ur5-bowl", _PLAIN | _SKILLS),
}


def still(batch):
    return [[[0, 0, 0, 0]] * 3 for _ in batch["env"]]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("kind", MODELS)
def test_it_works_or_says_why_not(kind, command, tmp_path, monkeypatch, capfd):
    def serve(agent, host, port):
        Path("out").write_bytes(agent.policy.act(agent.policy.blank_observation(), agent.task))

    monkeypatch.setattr("handiwork.serve.server.serve", serve)
    monkeypatch.chdir(tmp_path)
    model, task, refusals = MODELS[kind]
    line = COMMANDS[command].replace(" --num-goals 1", " --num-goals 1" * ("push" in task))
    status = main([*line.split(), str(model), "--task", task])
    (out, err), left = capfd.readouterr(), list(tmp_path.iterdir())
    if command in refusals:
        assert status == 2 and refusals[command] in err and not left
    else:
        assert status == 0, err
        assert left or task.lower() in out.lower()
