FROM python:3.11-slim AS base

FROM base AS build
RUN python -m venv /opt/queuescaler
COPY requirements.txt /source/
# pip compiles bytecode, which halves the operator's memory: on a read-only root, Python can't cache it later.
RUN /opt/queuescaler/bin/pip install --no-cache-dir -r /source/requirements.txt
COPY pyproject.toml README.md LICENSE /source/
COPY operator /source/operator
RUN /opt/queuescaler/bin/pip install --no-cache-dir -c /source/requirements.txt "/source[operator]"

FROM base
COPY --from=build /opt/queuescaler /opt/queuescaler
# The Kubernetes client needs HOME, and kopf POD_ID, for a user that /etc/passwd does not know.
ENV PATH=/opt/queuescaler/bin:$PATH HOME=/tmp POD_ID=queuescaler PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["queuescaler"]
CMD ["operator"]
