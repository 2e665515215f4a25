# Set the repository variable IMAGE to the image's name, without a tag. The secrets REGISTRY_USER and
# REGISTRY_PASSWORD are needed unless the registry takes the workflow's own token.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - run: scripts/static
      - run: target/static/portkeeper test examples/policy-tests --policy examples/policy-strict.yaml
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ runner.arch }}
          path: target/static/portkeeper

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - uses: actions/download-artifact@v5
        with:
          path: target/programs
      - run: |
          scripts/release dist --tag "$GITHUB_REF_NAME" --image "${IMAGE:?set the repository variable IMAGE}" \
            --url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME" \
            --program target/programs/X64/portkeeper --program target/programs/ARM64/portkeeper
      - run: python3 scripts/tools.py crane >>"$GITHUB_PATH"
      # First, so that no published chart names an image that isn't there.
      - name: Push the image
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          crane auth login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          mkdir target/image && tar -xf dist/*-image.tar -C target/image
          crane push target/image "$IMAGE:${GITHUB_REF_NAME#v}"
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes

  try-the-action:
    needs: publish
    # The action downloads without a token.
    if: ${{ !github.event.repository.private }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: ./
        with:
          paths: manifests/install.yaml
          download-url: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
