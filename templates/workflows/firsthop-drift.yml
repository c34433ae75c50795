# The run fails on drift, and if the host or the state cannot be read. It never repairs.
# Once a week it also tries the newest scheduled backup, and fails if that would not restore.
name: firsthop drift

on:
  schedule:
    - cron: "17 */6 * * *"
    - cron: "47 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  CHECKPOINT_DISABLE: "1"

jobs:
  # GitHub lets one run wait for a lock, so a check that queued would cancel a deploy that is waiting.
  quiet:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      actions: read
    outputs:
      deploys: ${{ steps.count.outputs.deploys }}
    steps:
      - name: Count the deploys under way
        id: count
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh run list --workflow firsthop-deploy.yml --json status \
            --jq '"deploys=\(map(select(.status != "completed")) | length)"' >>"$GITHUB_OUTPUT"

  drift:
    needs: quiet
    if: needs.quiet.outputs.deploys == '0'
    # The deploy workflow's lock: half a release would look like drift.
    concurrency:
      group: firsthop-deploy-production
      cancel-in-progress: false
    # With no required reviewers, and open to the main branch alone.
    environment: production-drift
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      APP_IMAGE: ${{ vars.IMAGE_REPOSITORY && format('{0}:{1}', vars.IMAGE_REPOSITORY, github.sha) || vars.APP_IMAGE }}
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
      - run: npx --no -- firsthop drift production
      - run: npx --no -- firsthop verify production
        if: ${{ !cancelled() }}

  # A drill changes nothing, so it neither waits for a deploy nor holds one up.
  drill:
    if: github.event_name == 'workflow_dispatch' || github.event.schedule == '47 4 * * 1'
    environment: production-drift
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      APP_IMAGE: ${{ vars.IMAGE_REPOSITORY && format('{0}:{1}', vars.IMAGE_REPOSITORY, github.sha) || vars.APP_IMAGE }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          package-manager-cache: false
          node-version: 22
      - run: npm ci
      - name: Write the SSH key
        env:
          SSH_KEY: ${{ secrets.SSH_KEY }}
          SSH_KNOWN_HOSTS: ${{ secrets.SSH_KNOWN_HOSTS }}
        run: |
          umask 077
          mkdir -p ~/.ssh
          printenv SSH_KEY | tr -d '\r' >~/.ssh/id_ed25519
          printenv SSH_KNOWN_HOSTS | tr -d '\r' >~/.ssh/known_hosts
      - run: npx --no -- firsthop drill production --if-set
