# Needs the variable REGISTRY (HOST/OWNER), and the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: release

on:
  push: {tags: ["v*"]}

permissions: {contents: read}

jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Check that the tag is the package's version
        run: grep -qxF "__version__ = \"${GITHUB_REF_NAME#v}\"" operator/queuescaler/__init__.py
      - name: Push the image and the chart
        env:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USERNAME }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          version="${GITHUB_REF_NAME#v}"
          docker login "${registry%%/*}" --username "$username" --password-stdin <<<"$password"
          docker buildx build --platform linux/amd64,linux/arm64 --tag "$registry/queuescaler:$version" --push .
          sed -i "s|repository: localhost/|repository: $registry/|" charts/queuescaler/values.yaml
          helm package charts/queuescaler
          helm push "queuescaler-$version.tgz" "oci://$registry/charts"
