# The run fails on drift, and if the host or the state cannot be read. It never repairs.
name: firsthop drift

on:
  schedule:
    - cron: "17 */6 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  CHECKPOINT_DISABLE: "1"

jobs:
  drift:
    # With no required reviewers, and open to the main branch alone.
    environment: production-drift
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      APP_IMAGE: ${{ vars.APP_IMAGE }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: npm ci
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
      - run: npx --no -- firsthop drift production
        env:
          # The backend's credentials. Keep the ones that yours reads.
          PG_CONN_STR: ${{ secrets.PG_CONN_STR }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      - run: npx --no -- firsthop verify production
        if: ${{ !cancelled() }}
