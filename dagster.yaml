# Dagster's own commands read this when they run in the checkout without a DAGSTER_HOME.
# It sends their history to the workspace, where `ml4t run` and `ml4t ui` keep theirs.
storage:
  custom:
    module: ml4t_assets.defs.storage
    class: WorkspaceHistory
telemetry:
  enabled: false
nux:
  enabled: false
