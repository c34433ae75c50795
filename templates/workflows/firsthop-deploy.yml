name: firsthop deploy

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

# One deploy at a time, and none is cut short. Of those that wait, only the newest runs.
concurrency:
  group: firsthop-deploy-production
  cancel-in-progress: false

env:
  CHECKPOINT_DISABLE: "1"

jobs:
  deploy:
    environment: production
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      # For a description that reads APP_IMAGE. One with app.build needs none.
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
      - run: npx --no -- firsthop check production --shared-state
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
      - run: npx --no -- firsthop deploy production --yes
        env:
          # The backend's credentials. Keep the ones that yours reads.
          PG_CONN_STR: ${{ secrets.PG_CONN_STR }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      - run: npx --no -- firsthop verify production
