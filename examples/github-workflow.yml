# Reviews every pull request, forks included. Save it as .github/workflows/moot.yml, and set:
#   the variable MOOT_SOURCE   what pip installs Moot from, pinned: git+https://HOST/PATH@COMMIT
#   the variable MOOT_MODEL    such as openai:gpt-5.5
#   the secret OPENAI_API_KEY  or your provider's key, under its own name below
#
# This trigger gives the job your secrets even when a stranger opens the pull request. That is safe
# only while no step checks out, installs, builds or tests the pull request. Add no such step.
name: Moot

on:
  pull_request_target:

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: moot-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - name: Install Moot and its sandbox
        env:
          MOOT_SOURCE: ${{ vars.MOOT_SOURCE }}
        run: |
          pipx install "$MOOT_SOURCE"
          sudo apt-get update
          sudo apt-get install --yes bubblewrap apparmor-profiles
          sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
          sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict

      # Your own default branch. Moot fetches the pull request's commits, and reads them as data.
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0

      - name: Review
        env:
          GITHUB_TOKEN: ${{ github.token }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          MODEL: ${{ vars.MOOT_MODEL }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: >-
          moot review --pr "$NUMBER" --post --model "$MODEL" --preset untrusted
          --sandbox bwrap --fail-on major --max-cost 5 --deadline 20m
