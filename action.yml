name: Moot
description: Has a panel of sandboxed AI agents review the job's pull request, and posts the result.

inputs:
  models:
    description: Models as PROVIDER:NAME, separated by spaces. Give their keys in the step's env.
    default: ""
  config:
    description: The text of a moot.toml that defines agents, in place of or beside the models.
    default: ""
  preset:
    description: A preset. With pull_request_target it is `untrusted`, unless you name another.
    default: ""
  arguments:
    description: More flags for `moot review`, separated by spaces. No shell reads them.
    default: --max-cost 5 --deadline 20m
  pull-request:
    description: Its number, if the job's event is not about one.
    default: auto
  token:
    description: A token that may read the repository and write to its pull requests.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - name: Install Moot
      shell: bash
      working-directory: ${{ github.action_path }}
      run: scripts/make-venv "$RUNNER_TEMP/moot" .

    - name: Review
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        INPUT_MODELS: ${{ inputs.models }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_PRESET: ${{ inputs.preset }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_NUMBER: ${{ inputs.pull-request }}
      run: |
        set -f
        # Unlike auto, a named sandbox that does not work fails the job. The arguments can name another.
        flags=(--pr "$INPUT_NUMBER" --post --sandbox landlock)
        for model in $INPUT_MODELS; do flags+=(--model "$model"); done
        for word in $INPUT_ARGUMENTS; do flags+=("$word"); done
        if [ -z "$INPUT_PRESET" ] && [ "$GITHUB_EVENT_NAME" = pull_request_target ]; then
          INPUT_PRESET=untrusted
        fi
        if [ -n "$INPUT_PRESET" ]; then flags+=(--preset "$INPUT_PRESET"); fi
        printf '%s\n' "$INPUT_CONFIG" >"$RUNNER_TEMP/moot.toml"
        "$RUNNER_TEMP/moot/bin/moot" review --config "$RUNNER_TEMP/moot.toml" "${flags[@]}"
