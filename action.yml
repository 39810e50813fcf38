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
  keep-result:
    description: >-
      With `true`, an edit of the title or the text repeats the result of the workflow's last run on
      that commit, at no cost. It needs `actions: read`, and a workflow that does nothing else.
    default: "false"

runs:
  using: composite
  steps:
    - name: Look for a result that still holds
      id: earlier
      if: inputs.pull-request == 'auto'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        INPUT_KEEP: ${{ inputs.keep-result }}
      run: |
        if [ "$GITHUB_EVENT_NAME" = merge_group ]; then
          echo "The queue takes only pull requests that have passed their required checks."
          echo "holds=true" >>"$GITHUB_OUTPUT"
          exit 0
        fi
        if [ "$INPUT_KEEP" != true ] || [ "$GITHUB_RUN_ATTEMPT" != 1 ]; then exit 0; fi
        # Empty for a push or a new target. Those are reviewed, as is everything in doubt below.
        head=$(jq -r 'select(.action == "edited" and .changes.base == null)
          | .pull_request.head.sha // empty' "$GITHUB_EVENT_PATH") || exit 0
        if [ -z "$head" ]; then exit 0; fi
        # Only runs of the same event count, as a fork can write a workflow for pull_request.
        runs="$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/actions/runs"
        last=$(curl --silent --show-error --fail --max-time 60 --header @- \
          "$runs?head_sha=$head&event=$GITHUB_EVENT_NAME&per_page=100" \
          <<<"Authorization: Bearer $GITHUB_TOKEN" |
          jq -r --argjson id "$GITHUB_RUN_ID" '.workflow_runs
            | (.[] | select(.id == $id)) as $own
            | map(select(.workflow_id == $own.workflow_id and .id != $id))
            | max_by([.run_started_at, .id]).conclusion') || exit 0
        if [ "$last" = failure ]; then
          echo "::error::The last run on this commit failed. Run this job again for a new review."
          exit 1
        elif [ "$last" = success ]; then
          echo "The last run on this commit passed, and the target is the same."
          echo "holds=true" >>"$GITHUB_OUTPUT"
        fi

    - name: Install Moot
      if: steps.earlier.outputs.holds != 'true'
      shell: bash
      working-directory: ${{ github.action_path }}
      run: scripts/make-venv "$RUNNER_TEMP/moot" .

    - name: Review
      if: steps.earlier.outputs.holds != 'true'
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
