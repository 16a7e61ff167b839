ARG BASE=python:3.12-slim

FROM ${BASE} AS build
RUN python -m venv /opt/uv && /opt/uv/bin/pip install --quiet --no-cache-dir "uv>=0.13,<0.14"
# In a pod the root file system is read-only, so Python cannot cache bytecode. Any code that is not
# compiled here is compiled again at each start.
ENV UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1 \
    UV_PROJECT_ENVIRONMENT=/opt/lease-identity \
    UV_PYTHON_DOWNLOADS=never
WORKDIR /src
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --locked --no-dev --extra grpc --no-install-project
COPY LICENSE README.md ./
COPY lease_identity lease_identity
# The image's user must be able to read the files, even if the checkout used a strict umask.
RUN chmod -R a+rX . && /opt/uv/bin/uv sync --locked --no-dev --extra grpc --no-editable

FROM ${BASE}
# The official images ship the standard library without bytecode.
RUN python -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)"
COPY --from=build /opt/lease-identity /opt/lease-identity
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
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["lease-identity"]
CMD ["run"]
