# The whole suite on the default images, in place of the lab's stand-ins, and on both of its engines.
name: official images

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "41 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        engine: [stable, current]
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # The lab takes its programs from Debian, needs root, and makes network namespaces.
    container:
      image: node:22-bookworm
      options: --privileged --cgroupns host --volume /var/tmp
    env:
      FIRSTHOP_OFFICIAL_IMAGES: "1"
      FIRSTHOP_LAB_ENGINE: ${{ matrix.engine }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          # The upgrade tests deploy the last release.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      # The runner mounts its own engine's socket, through which the lab pulls the images.
      - run: apt-get update && apt-get install --yes --no-install-recommends docker.io
      - run: npm test
