- id: ccwatch-context
  name: context budget
  description: Holds CLAUDE.md, its imports and the rules to the limits in context-budget.toml.
  entry: ccwatch context check --quiet
  args: [--budget, context-budget.toml]
  language: python
  # Any file can be an import, and the start-up total needs them all.
  always_run: true
  pass_filenames: false
