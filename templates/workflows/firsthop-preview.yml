# Does nothing until the repository variable FIRSTHOP_PREVIEWS names an environment that has `previews`.
#
# Set these secrets. No job here names one of production's:
#   SSH_KEY_PREVIEW           a private key that may run docker on that environment's host, and on no other
#   SSH_KNOWN_HOSTS_PREVIEW   what `ssh-keyscan <host>` prints
#   FIRSTHOP_SECRETS_PREVIEW  NAME=value lines: previews.secrets, and any site password, registry login or own certificate
#
# `up` gives a pull request's code that host, so a fork gets none. Where your plan allows it, keep the secrets in the
# GitHub environment `preview`, with required reviewers, and the first two also in `preview-down`, limited to main.
# A private repository on the free plan has repository secrets only, and all who can push a branch can read them all.
name: firsthop preview

on:
  pull_request:
    types: [opened, synchronize, reopened, closed]
  workflow_dispatch:
    inputs:
      number:
        description: The closed pull request whose preview is to be removed
        required: true

permissions: {}

env:
  CHECKPOINT_DISABLE: "1"
  # With app.build, the runner builds the image and sends it over SSH, so the host builds nothing.
  FIRSTHOP_SEND: "1"
  ENVIRONMENT: ${{ vars.FIRSTHOP_PREVIEWS }}
  GH_REPO: ${{ github.repository }}
  NUMBER: ${{ github.event.pull_request.number || inputs.number }}

jobs:
  up:
    # Dependabot's runs get no secrets.
    if: >-
      vars.FIRSTHOP_PREVIEWS != '' &&
      github.event_name == 'pull_request' && github.event.action != 'closed' &&
      github.event.pull_request.head.repo.full_name == github.repository &&
      github.event.pull_request.user.login != 'dependabot[bot]'
    # One at a time, and none is cut short. A job holds its group while it awaits approval, so `down` is not in it.
    concurrency:
      group: firsthop-preview-up-${{ github.event.pull_request.number }}
      cancel-in-progress: false
    environment: preview
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
      pull-requests: read
    outputs:
      outcome: ${{ steps.undo.outputs.outcome || steps.up.outputs.outcome }}
      url: ${{ steps.up.outputs.url }}
    env:
      # For a description that reads APP_IMAGE: push this image before the step "Up". One with app.build needs none.
      APP_IMAGE: ${{ vars.PREVIEW_IMAGE && format('{0}:{1}', vars.PREVIEW_IMAGE, github.event.pull_request.head.sha) }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          package-manager-cache: false
          node-version: 22
      - run: npm ci
      # Lets the runner build for an ARM host.
      - uses: docker/setup-qemu-action@v4
        with:
          platforms: arm64
      - uses: hashicorp/setup-terraform@v4
        with:
          terraform_version: 1.11.2
          terraform_wrapper: false
      - name: Write the SSH key
        env:
          SSH_KEY: ${{ secrets.SSH_KEY_PREVIEW }}
          SSH_KNOWN_HOSTS: ${{ secrets.SSH_KNOWN_HOSTS_PREVIEW }}
        run: |
          umask 077
          mkdir -p ~/.ssh
          printenv SSH_KEY | tr -d '\r' >~/.ssh/id_ed25519
          printenv SSH_KNOWN_HOSTS | tr -d '\r' >~/.ssh/known_hosts
      # An approval or a re-run may come long after the event, so GitHub is asked again.
      - name: Up, unless the pull request has been closed
        id: up
        env:
          GH_TOKEN: ${{ github.token }}
          FIRSTHOP_SECRETS: ${{ secrets.FIRSTHOP_SECRETS_PREVIEW }}
        shell: bash
        run: |
          state=$(gh api "repos/$GH_REPO/pulls/$NUMBER" --jq .state)
          if [ "$state" != open ]; then
            echo outcome=untouched >>"$GITHUB_OUTPUT"
            exit 0
          fi
          echo began=true >>"$GITHUB_OUTPUT"
          (umask 077 && printenv FIRSTHOP_SECRETS >".env.firsthop.$ENVIRONMENT")
          npx --no -- firsthop check "$ENVIRONMENT" --shared-state
          npx --no -- firsthop preview up "$ENVIRONMENT" "$NUMBER"
          npx --no -- firsthop preview list "$ENVIRONMENT" --json |
            jq -r '.previews[] | select(.id == env.NUMBER) | "url=" + .url, "outcome=up"' >>"$GITHUB_OUTPUT"
      # The job `down` may have run before there was anything to remove.
      - name: Down, if it was closed meanwhile
        id: undo
        if: always() && steps.up.outputs.began
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          state=$(gh api "repos/$GH_REPO/pulls/$NUMBER" --jq .state)
          [ "$state" = closed ] || exit 0
          echo outcome=stuck >>"$GITHUB_OUTPUT"
          npx --no -- firsthop preview down "$ENVIRONMENT" "$NUMBER"
          echo outcome=removed >>"$GITHUB_OUTPUT"

  # Starts `down` on the default branch. There it runs only reviewed code, and so needs no approval.
  closed:
    if: >-
      vars.FIRSTHOP_PREVIEWS != '' &&
      github.event.action == 'closed' &&
      github.event.pull_request.head.repo.full_name == github.repository &&
      github.event.pull_request.user.login != 'dependabot[bot]'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      actions: write
    steps:
      - name: Ask for the preview's removal
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: ${{ github.event.repository.default_branch }}
        run: gh workflow run firsthop-preview.yml --ref "$BRANCH" --raw-field "number=$NUMBER"

  down:
    if: vars.FIRSTHOP_PREVIEWS != '' && github.event_name == 'workflow_dispatch'
    # With no required reviewers, and open to the main branch alone.
    environment: preview-down
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
      pull-requests: read
    outputs:
      outcome: ${{ steps.down.outputs.outcome }}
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
          SSH_KEY: ${{ secrets.SSH_KEY_PREVIEW }}
          SSH_KNOWN_HOSTS: ${{ secrets.SSH_KNOWN_HOSTS_PREVIEW }}
        run: |
          umask 077
          mkdir -p ~/.ssh
          printenv SSH_KEY | tr -d '\r' >~/.ssh/id_ed25519
          printenv SSH_KNOWN_HOSTS | tr -d '\r' >~/.ssh/known_hosts
      - name: Down, unless the pull request has been reopened
        id: down
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          state=$(gh api "repos/$GH_REPO/pulls/$NUMBER" --jq .state)
          if [ "$state" != closed ]; then
            echo outcome=untouched >>"$GITHUB_OUTPUT"
            exit 0
          fi
          npx --no -- firsthop preview down "$ENVIRONMENT" "$NUMBER"
          echo outcome=removed >>"$GITHUB_OUTPUT"

  # Runs none of the pull request's code.
  comment:
    needs: [up, down]
    if: ${{ !cancelled() && (contains(needs.*.result, 'success') || contains(needs.*.result, 'failure')) }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - name: Write or update the comment
        env:
          GH_TOKEN: ${{ github.token }}
          MARK: <!-- firsthop preview -->
          OUTCOME: ${{ needs.up.outputs.outcome || needs.down.outputs.outcome }}
          EVENT: ${{ github.event_name }}
          URL: ${{ needs.up.outputs.url }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          RUN: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
        shell: bash
        run: |
          # An `up` that was rejected after the pull request closed has nothing to add.
          if [ "${OUTCOME:-$EVENT}" = pull_request ]; then
            [ "$(gh api "repos/$GH_REPO/pulls/$NUMBER" --jq .state)" != closed ] || exit 0
          fi
          case "${OUTCOME:-$EVENT}" in
            up) text="The preview of $COMMIT is at $URL" ;;
            removed) text="The preview is removed." ;;
            untouched) exit 0 ;;
            pull_request) text="The preview of $COMMIT did not come up: $RUN" ;;
            *) text="The preview could not be removed: $RUN" ;;
          esac
          printf '%s\n%s\n' "$MARK" "$text" >comment.md
          own='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id'
          id=$(gh api --paginate "repos/$GH_REPO/issues/$NUMBER/comments" --jq "$own" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "repos/$GH_REPO/issues/comments/$id" --field body=@comment.md
          else
            gh pr comment "$NUMBER" --body-file comment.md
          fi
