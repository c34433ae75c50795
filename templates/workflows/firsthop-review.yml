# A pull request runs unreviewed code, so `review` gets no secrets and a read-only token.
name: firsthop review

on: pull_request

permissions:
  contents: read

concurrency:
  group: firsthop-review-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  CHECKPOINT_DISABLE: "1"

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      # For a description that reads APP_IMAGE. Both revisions get the same one, and nothing pulls it.
      APP_IMAGE: app:0.0.0
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 2
      - uses: actions/setup-node@v7
        with:
          package-manager-cache: false
          node-version: 22
      - run: npm ci
      # The checkout is the merge commit, whose first parent is the target branch. Exit code 2 means changes.
      - name: Plan
        run: |
          npx --no -- firsthop plan production --base HEAD^1 >"$RUNNER_TEMP/plan.md" || test $? = 2
          cat "$RUNNER_TEMP/plan.md" >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        with:
          name: plan
          path: ${{ runner.temp }}/plan.md
          retention-days: 1
      - name: Check
        run: npx --no -- firsthop check

  # Runs none of the pull request's code. A fork's token cannot comment; its plan is in the run's summary.
  comment:
    needs: review
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: plan
      # Found by its mark, as other workflows comment under the same name.
      - name: Write or update the comment
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
          MARK: <!-- firsthop plan -->
        shell: bash
        run: |
          printf '%s\n' "$MARK" | cat - plan.md >comment.md
          own='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id'
          id=$(gh api --paginate "repos/$GH_REPO/issues/$NUMBER/comments" --jq "$own" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "repos/$GH_REPO/issues/comments/$id" --field body=@comment.md
          else
            gh pr comment "$NUMBER" --body-file comment.md
          fi

  # Gives the pull request's code the host and every secret. Give the environment required reviewers
  # before you set the repository variable FIRSTHOP_LIVE_PLAN to true. The free plan has none for a private repository.
  live-plan:
    needs: review
    if: ${{ vars.FIRSTHOP_LIVE_PLAN == 'true' && github.event.pull_request.head.repo.full_name == github.repository }}
    environment: production-plan
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      APP_IMAGE: ${{ vars.IMAGE_REPOSITORY && format('{0}:{1}', vars.IMAGE_REPOSITORY, github.event.pull_request.base.sha) || vars.APP_IMAGE }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          package-manager-cache: false
          node-version: 22
      - run: npm ci
      - uses: hashicorp/setup-terraform@v4
        with:
          terraform_version: 1.11.2
          terraform_wrapper: false
      - name: Write the SSH key
        env:
          SSH_KEY: ${{ secrets.SSH_KEY }}
          SSH_KNOWN_HOSTS: ${{ secrets.SSH_KNOWN_HOSTS }}
        run: |
          umask 077
          mkdir -p ~/.ssh
          printenv SSH_KEY | tr -d '\r' >~/.ssh/id_ed25519
          printenv SSH_KNOWN_HOSTS | tr -d '\r' >~/.ssh/known_hosts
      - name: Write the secretsFile
        env:
          FIRSTHOP_SECRETS: ${{ secrets.FIRSTHOP_SECRETS }}
        run: |
          umask 077
          printenv FIRSTHOP_SECRETS >.env.firsthop.production
      - name: Plan against the host
        run: npx --no -- firsthop plan production >>"$GITHUB_STEP_SUMMARY" || test $? = 2
