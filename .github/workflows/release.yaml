name: release

on:
  push: {tags: ["v*"]}

permissions: {contents: read, packages: write}

jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Check that the tag is the package's version
        run: grep -qxF "__version__ = \"${GITHUB_REF_NAME#v}\"" operator/queuescaler/__init__.py
      - name: Push the image and the chart
        run: |
          registry="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" version="${GITHUB_REF_NAME#v}"
          docker buildx build --platform linux/amd64,linux/arm64 --tag "$registry/queuescaler:$version" --push .
          sed -i "s|repository: localhost/|repository: $registry/|" charts/queuescaler/values.yaml
          helm package charts/queuescaler
          helm push "queuescaler-$version.tgz" "oci://$registry/charts"
