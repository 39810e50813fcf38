# Reviews every pull request, forks included. Save it as .github/workflows/moot.yml, replace
# OWNER/moot@COMMIT with where you keep Moot, and set:
#   the variable MOOT_MODEL    such as openai:gpt-5.5
#   the secret OPENAI_API_KEY  or your provider's key, under its own name below
#
# This trigger gives the job your secrets even when a stranger opens the pull request. That is safe
# only while no step checks out, installs, builds or tests the pull request. Add no such step.
# In a public repository, an administrator may first have to allow the trigger.
name: Moot

on:
  pull_request_target:
    # A change of the target branch is `edited`.
    types: [opened, synchronize, reopened, edited]
  merge_group:

permissions:
  actions: read
  contents: read
  pull-requests: write

concurrency:
  group: moot-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  # Require the check of this name. Give the job no `if`: a skipped job counts as passed.
  moot-review:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      # Your own default branch. Moot fetches the pull request's commits, and reads them as data.
      - uses: actions/checkout@v7
        if: github.event_name != 'merge_group'
        with:
          fetch-depth: 0

      - uses: OWNER/moot@COMMIT
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        with:
          models: ${{ vars.MOOT_MODEL }}
          preset: untrusted
          keep-result: true
