# Does nothing until the repository variable FIRSTHOP_PREVIEWS names an environment that has `previews`.
# It gives a pull request's code the host, so a fork gets none. Give the environment `preview` required reviewers
# unless all who may push to a branch may deploy. The free plan has none for a private repository.
name: firsthop preview

on:
  pull_request:
    types: [opened, synchronize, reopened, closed]

permissions: {}

# One run at a time for each pull request, and none is cut short. Of those that wait, only the newest runs.
concurrency:
  group: firsthop-preview-${{ github.event.pull_request.number }}
  cancel-in-progress: false

env:
  CHECKPOINT_DISABLE: "1"
  # With app.build, the runner builds the image and sends it over SSH, so the host builds nothing.
  FIRSTHOP_SEND: "1"
  NUMBER: ${{ github.event.pull_request.number }}

jobs:
  preview:
    # Dependabot's runs get no secrets.
    if: >-
      vars.FIRSTHOP_PREVIEWS != '' &&
      github.event.pull_request.head.repo.full_name == github.repository &&
      github.event.pull_request.user.login != 'dependabot[bot]'
    environment: preview
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    outputs:
      url: ${{ steps.up.outputs.url }}
    env:
      ENVIRONMENT: ${{ vars.FIRSTHOP_PREVIEWS }}
      # For a description that reads APP_IMAGE: push this image before the step "Up". One with app.build needs none.
      APP_IMAGE: ${{ vars.PREVIEW_IMAGE && format('{0}:{1}', vars.PREVIEW_IMAGE, github.event.pull_request.head.sha) }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # A closed pull request's code may be gone, or broken.
          ref: ${{ github.event.action == 'closed' && github.event.repository.default_branch || '' }}
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: npm ci
      # Lets the runner build for an ARM host.
      - uses: docker/setup-qemu-action@v3
        with:
          platforms: arm64
      - uses: hashicorp/setup-terraform@v3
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
      - name: Up
        id: up
        if: github.event.action != 'closed'
        env:
          # Only what previews get: previews.secrets, and any site password, registry login or own certificate.
          FIRSTHOP_SECRETS: ${{ secrets.FIRSTHOP_SECRETS_PREVIEW }}
        shell: bash
        run: |
          (umask 077 && printenv FIRSTHOP_SECRETS >".env.firsthop.$ENVIRONMENT")
          npx --no -- firsthop check "$ENVIRONMENT" --shared-state
          npx --no -- firsthop preview up "$ENVIRONMENT" "$NUMBER"
          npx --no -- firsthop preview list "$ENVIRONMENT" --json |
            jq -r '.previews[] | select(.id == env.NUMBER) | "url=" + .url' >>"$GITHUB_OUTPUT"
      - name: Down
        if: github.event.action == 'closed'
        run: npx --no -- firsthop preview down "$ENVIRONMENT" "$NUMBER"

  # Runs none of the pull request's code.
  comment:
    needs: preview
    if: ${{ !cancelled() && needs.preview.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - name: Write or update the comment
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          MARK: <!-- firsthop preview -->
          OUTCOME: ${{ github.event.action == 'closed' && 'down' || 'up' }} ${{ needs.preview.result }}
          URL: ${{ needs.preview.outputs.url }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          RUN: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
        shell: bash
        run: |
          case "$OUTCOME" in
            "up success") text="The preview of $COMMIT is at $URL" ;;
            "down success") text="The preview is removed." ;;
            up*) text="The preview of $COMMIT did not come up: $RUN" ;;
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
