name: Image

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read
  packages: write

env:
  # Set the repository variable IMAGE to the image's full name. The secrets REGISTRY_USER and
  # REGISTRY_PASSWORD are needed unless the registry takes the workflow's own token.
  IMAGE: ${{ vars.IMAGE }}
  REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}

jobs:
  build:
    if: vars.IMAGE != ''
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag "$IMAGE:$GITHUB_SHA-${{ matrix.arch }}" .
      - env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$PASSWORD"
          docker push "$IMAGE:$GITHUB_SHA-${{ matrix.arch }}"

  combine:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$PASSWORD"
          docker buildx imagetools create --tag "$IMAGE:${GITHUB_REF_NAME#v}" "$IMAGE:$GITHUB_SHA"-{amd64,arm64}
