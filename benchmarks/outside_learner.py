"""Check that Stable-Baselines3 trains on ``handiwork/push-v3`` with no wrapper or setting."""

import gymnasium
from records import provenance, save
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.evaluation import evaluate_policy

import handiwork  # noqa: F401 (registers the tasks)

NAME = "handiwork/push-v3"
STEPS = 100_000


def main() -> None:
    record = provenance("stable-baselines3", "torch")
    check_env(gymnasium.make(NAME))
    model = PPO("MlpPolicy", NAME, seed=0)
    returns = {"before": evaluate_policy(model, model.get_env(), 20)[0]}
    returns["after"] = evaluate_policy(model.learn(STEPS), model.get_env(), 20)[0]
    save("outside-learner", record | {"env": NAME, "env_steps": STEPS, "mean_return": returns})
    print(returns)


if __name__ == "__main__":
    main()
