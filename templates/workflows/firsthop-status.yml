# Each hour, the run fails if production has a problem, and GitHub mails whoever last changed this schedule.
# `alerts` in the description tells you within minutes. Once it has a heartbeat, you can delete this file.
name: firsthop status

on:
  schedule:
    - cron: "37 * * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  CHECKPOINT_DISABLE: "1"

jobs:
  # It only reads, so it shares no lock with the deploys, and runs whether or not one is waiting.
  status:
    # With no required reviewers, and open to the main branch alone.
    environment: production-drift
    runs-on: ubuntu-latest
    timeout-minutes: 10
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
      # A container that a deploy is replacing looks like a problem for a moment, so it looks twice.
      - run: |
          npx --no -- firsthop status production ||
            { sleep 90 && npx --no -- firsthop status production; }
