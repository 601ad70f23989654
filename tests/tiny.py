"""A config of each algorithm beyond PPO and SAC, small enough to train in a moment."""

import handiwork

TD3 = handiwork.TD3Config(
    envs_per_task=2, episode_steps=10, rollout_steps=20, hidden_sizes=(16,), batch_size=16
)
TRPO = handiwork.TRPOConfig(envs_per_task=2, episode_steps=10, rollout_steps=20, hidden_sizes=(16,))
_IMITATION = {"hidden_sizes": (16,), "batch_size": 8, "envs_per_task": 2, "episode_steps": 60}
BC = handiwork.BCConfig(**_IMITATION)
DAGGER = handiwork.DAggerConfig(**_IMITATION, rollout_steps=20, buffer_size=200)
CAMERA = handiwork.CameraConfig(
    envs_per_task=2,
    episode_steps=10,
    hidden_sizes=(16,),
    batch_size=32,
    frame_batch_size=16,
    frames_per_step=4,
    album_size=100,
    anneal=False,
    teacher_share=0,
)
_INVERSE = {
    "envs_per_task": 2,
    "hidden_sizes": (32,),
    "discriminator_sizes": (32,),
    "batch_size": 64,
    "discriminator_batch_size": 64,
    "rollout_steps": 10,
    "rollout_updates": 20,
    "discriminator_every": 20,
    "learning_rate": 3e-3,
    "discriminator_rate": 3e-3,
    "gamma": 0.7,
    "bc_weight": 0.0,
    "bc_init_steps": 0,
}
_MODELS = {"model_sizes": (32,), "num_models": 2, "num_elites": 2, "model_batch_size": 32}
HYPE = handiwork.HyPEConfig(**_INVERSE)
HYPER = handiwork.HyPERConfig(
    **_INVERSE, **_MODELS, model_every=100, imagined_per_step=5, pretrain_updates=500
)
_META = {"meta_batch": 2, "episode_steps": 6, "action_repeat": 2, "trial_episodes": 2}
_META |= {"hidden_sizes": (8,)}
META = {
    "rl2": handiwork.RL2Config(
        **_META, cells=3, chunk_decisions=2, rollout_chunks=2, trial_returns=True
    ),
    "maml": handiwork.MAMLConfig(**_META),
    "pearl": handiwork.PEARLConfig(
        **_META, context_sizes=(4,), buffer_decisions=16, goals_per_update=2, batch_per_goal=4
    ),
}
SKILLS = handiwork.SkillsConfig(
    episodes=4,
    envs_per_task=2,
    episode_steps=30,
    hidden_sizes=(8,),
    batch_size=16,
    round_batches=2,
    kept_rounds=2,
    validation_share=0.25,
    augmentation="all",
)
MASTER = handiwork.MasterConfig(envs_per_task=3, decisions=2, episode_steps=25, hidden_sizes=(8,))
