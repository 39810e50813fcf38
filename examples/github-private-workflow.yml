# The full panel, with tools and proofs, for a private repository whose pull requests come from its
# own branches. Save it as .github/workflows/moot.yml, replace OWNER/moot@COMMIT with where you keep
# Moot, and set:
#   the variable MOOT_MODELS   one or more, as PROVIDER:NAME with spaces between them
#   a secret for each provider's key, as below; if you use Dependabot, also as a Dependabot secret
#
# With this trigger a pull request can edit this file, so have a code owner approve changes to it.
name: Moot

on:
  pull_request:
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
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        if: github.event_name != 'merge_group'
        with:
          fetch-depth: 0
          persist-credentials: false

      - uses: OWNER/moot@COMMIT
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          models: ${{ vars.MOOT_MODELS }}
          arguments: --max-cost 10 --deadline 35m
          keep-result: true
