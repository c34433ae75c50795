# A push to main goes live: to staging first, if stacks/environments.ts has one, and then to production.
#
# Set these secrets:
#   SSH_KEY           a private key that may run docker on the host
#   SSH_KNOWN_HOSTS   what `ssh-keyscan <host>` prints
#   FIRSTHOP_SECRETS  the text of .env.firsthop.production (FIRSTHOP_SECRETS_STAGING: of .env.firsthop.staging)
#
# Where your plan allows it, keep them in the GitHub environments, and limit those to main. A private repository on
# the free plan has repository secrets only. They work, but then all who can push a branch can read them, and
# nobody is asked to approve a deploy.
name: firsthop deploy

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

# One deploy or drift check at a time, and none is cut short. Of those that wait, only the newest runs.
concurrency:
  group: firsthop-deploy-production
  cancel-in-progress: false

env:
  CHECKPOINT_DISABLE: "1"
  # With app.build, the runner builds the image and sends it over SSH, so the host builds nothing.
  FIRSTHOP_SEND: "1"
  # Only for a description that reads APP_IMAGE.
  APP_IMAGE: ${{ vars.IMAGE_REPOSITORY && format('{0}:{1}', vars.IMAGE_REPOSITORY, github.sha) || vars.APP_IMAGE }}

jobs:
  prepare:
    # The free plan has no environment that would keep other branches out.
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    outputs:
      staging: ${{ steps.check.outputs.staging }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          package-manager-cache: false
          node-version: 22
      - run: npm ci
      - name: Check, and look for staging
        id: check
        shell: bash
        run: |
          npx --no -- firsthop check production --shared-state
          { npx --no -- firsthop check --json || test $? = 2; } |
            jq -r '"staging=\([.environments[].environment, .skipped[].stack] | any(. == "staging"))"' >>"$GITHUB_OUTPUT"
      - name: Build and push the image
        if: vars.IMAGE_REPOSITORY != ''
        env:
          # For a registry other than ghcr.io, set these two secrets.
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || (startsWith(vars.IMAGE_REPOSITORY, 'ghcr.io/') && github.token) || '' }}
          # For Next.js, set this to what `openssl rand -base64 32` prints. It keeps Server Actions working in open tabs.
          ACTIONS_KEY: ${{ secrets.NEXT_SERVER_ACTIONS_ENCRYPTION_KEY }}
        run: |
          printenv REGISTRY_PASSWORD | docker login "${APP_IMAGE%%/*}" --username "$REGISTRY_USERNAME" --password-stdin
          docker build --push --tag "$APP_IMAGE" ${ACTIONS_KEY:+--secret id=NEXT_SERVER_ACTIONS_ENCRYPTION_KEY,env=ACTIONS_KEY} \
            --file Dockerfile .

  staging:
    needs: prepare
    if: needs.prepare.outputs.staging == 'true'
    environment: staging
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      ENVIRONMENT: staging
      SECRETS_NAME: FIRSTHOP_SECRETS_STAGING
    steps: &deploy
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
      - run: npx --no -- firsthop check "$ENVIRONMENT" --shared-state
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
          FIRSTHOP_SECRETS: ${{ secrets[env.SECRETS_NAME] }}
        run: |
          umask 077
          printenv FIRSTHOP_SECRETS >".env.firsthop.$ENVIRONMENT"
      - run: npx --no -- firsthop deploy "$ENVIRONMENT" --yes
      - run: npx --no -- firsthop verify "$ENVIRONMENT"

  production:
    needs: [prepare, staging]
    if: ${{ !cancelled() && needs.prepare.result == 'success' && contains(fromJSON('["success", "skipped"]'), needs.staging.result) }}
    environment: production
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      ENVIRONMENT: production
      SECRETS_NAME: FIRSTHOP_SECRETS
    steps: *deploy
