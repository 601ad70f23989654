site_name: handiwork
site_description: Train, score and serve Meta-World manipulation policies in minutes
theme:
  name: readthedocs
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start here: index.md
  - Training:
      - training.md
      - algorithms.md
      - runs.md
      - debugging.md
      - sweeps.md
      - reports.md
      - teaching.md
      - offline.md
      - inverse-rl.md
      - continual.md
      - meta-rl.md
      - skills.md
  - Using a policy:
      - own-policy.md
      - zoo.md
      - evaluation.md
      - pictures.md
      - serving.md
      - lerobot.md
      - kinitro.md
  - Simulating:
      - simulator.md
      - robots.md
      - planning.md
      - variation.md
      - cameras.md
  - Extending:
      - own-tasks.md
      - own-algorithms.md
  - Reference:
      - glossary.md
      - protocols.md
      - results.md
      - formats.md
      - limits.md
      - api.md
      - architecture.md
