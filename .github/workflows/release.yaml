# Publishes a version when its tag, such as v0.3.0, is pushed: the image for both architectures and the chart to this
# repository's own registry, and the wheel, the chart and their checksums as a release.
# It has been checked with actionlint, and has never been run.
name: release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  release:
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Refuse a tag that is not the version
        run: |
          version=$(python -c 'import healer; print(healer.__version__)')
          test "v$version" = "$GITHUB_REF_NAME" || { echo "The tag is $GITHUB_REF_NAME, but the version is $version"; exit 1; }
          # A registry takes only lower-case names.
          echo "VERSION=$version" >> "$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"

      - name: Check
        run: make lint test-unit

      - name: Build the wheel, and a chart that names the image
        run: |
          sed -i "s|^  repository: karpenter-healer$|  repository: $IMAGE|" deploy/helm/healer/values.yaml
          grep -q "repository: $IMAGE" deploy/helm/healer/values.yaml
          make dist

      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          labels: org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}

      - name: Publish the chart and the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm push "dist/healer-$VERSION.tgz" "oci://$IMAGE/charts"
          gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag \
            --notes "Image: $IMAGE:$VERSION. Read CHANGELOG.md before you upgrade."
