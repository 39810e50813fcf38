# Reviews every merge request. Add it to .gitlab-ci.yml, and set these CI/CD variables:
#   MOOT_SOURCE      what pip installs Moot from, pinned: git+https://HOST/PATH@COMMIT
#   MOOT_MODEL       such as openai:gpt-5.5
#   OPENAI_API_KEY   or your provider's key under its own name; masked
#   GITLAB_TOKEN     a project access token with the role Developer and the scope api; masked
#
# Do not protect them, as a protected variable does not reach an ordinary merge request's pipeline.
# On gitlab.com a project access token needs Premium. Without it, use the token of a separate account.
#
# A merge request can edit this job and read those variables, so do not run it for a stranger's fork.
# The sandbox is Landlock, which needs no privileged runner. Where the runner's kernel lacks it, the
# built-in agent reads and searches, and runs nothing.

# One pipeline for a merge request, with all of your jobs. A second one, for its branch, would not gate.
# If you have workflow rules already, join these with them.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS && $CI_COMMIT_BRANCH != $CI_DEFAULT_BRANCH
      when: never
    - when: always

moot:
  image: python:3.13
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  resource_group: moot-$CI_MERGE_REQUEST_IID
  interruptible: true
  variables:
    GIT_DEPTH: "0"
  before_script:
    - pip install --quiet "$MOOT_SOURCE"
  script:
    # A file of that name in the merge request must not pass for the report.
    - rm -rf moot-code-quality.json
    - >-
      moot review --post --model "$MOOT_MODEL" --max-cost 5 --deadline 20m
      --format codequality --output moot-code-quality.json
  artifacts:
    when: always
    reports:
      codequality: moot-code-quality.json

# The Code Quality widget shows nothing unless the target branch has a report to compare with.
moot-baseline:
  image: python:3.13
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_STRATEGY: none
  script:
    - echo '[]' > moot-code-quality.json
  artifacts:
    expire_in: never
    reports:
      codequality: moot-code-quality.json
