ARG BASE=python:3.12-slim

FROM ${BASE} AS uv
RUN python -m venv /opt/uv && /opt/uv/bin/pip install --quiet --no-cache-dir "uv>=0.13,<0.14"
# In a pod the root file system is read-only, so Python cannot cache bytecode. Any code that is not
# compiled here is compiled again at each start.
ENV UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1 \
    UV_PROJECT_ENVIRONMENT=/opt/lease-identity \
    UV_PYTHON_DOWNLOADS=never
WORKDIR /src
COPY pyproject.toml uv.lock ./
COPY slim slim

FROM uv AS build-sidecar
ARG SYNC="/opt/uv/bin/uv sync --locked --no-dev --package lease-identity-slim --extra grpc-probe"
RUN $SYNC --no-install-workspace
COPY lease_identity lease_identity
# The image's user must be able to read the files, even if the checkout used a strict umask.
RUN chmod -R a+rX . && $SYNC --no-editable

FROM uv AS build-full
ARG SYNC="/opt/uv/bin/uv sync --locked --no-dev --extra grpc"
RUN $SYNC --no-install-workspace
COPY LICENSE README.md ./
COPY lease_identity lease_identity
RUN chmod -R a+rX . && $SYNC --no-editable

FROM ${BASE} AS runtime
# The official images ship the standard library without bytecode.
RUN python -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)"
ARG VERSION=unknown
ARG REVISION=unknown
LABEL org.opencontainers.image.title="lease-identity" \
      org.opencontainers.image.description="Count the live copies of any server with Kubernetes identity Leases" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}"
ENV PATH=/opt/lease-identity/bin:${PATH}
# The kubelet passes on only the user. Without this entry, the container would run with group id 0.
RUN echo 'lease-identity:x:10001:10001::/:/usr/sbin/nologin' >>/etc/passwd
ENTRYPOINT ["lease-identity"]

# lease-identity-slim with gRPC probes, to run beside a server.
FROM runtime AS sidecar
# No package manager. dpkg's list of packages stays, because vulnerability scanners read it.
RUN rm -rf /usr/bin/apt* /usr/bin/dpkg* /usr/lib/apt /usr/share/python-wheels \
    /usr/local/bin/pip* /usr/local/lib/python3*/site-packages/pip* \
    /usr/local/lib/python3*/ensurepip /usr/lib/python3*/ensurepip
COPY --from=build-sidecar /opt/lease-identity /opt/lease-identity
USER 10001:10001
CMD ["hold"]

# The last target is the default.
FROM runtime AS full
COPY --from=build-full /opt/lease-identity /opt/lease-identity
USER 10001:10001
EXPOSE 8080
CMD ["run"]
