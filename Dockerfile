# Any Debian 12 or later will do, since Python comes from its packages.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS system
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates python3 tini tzdata \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*

FROM system AS build
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends python3-venv
# Unless it is given, this is every extra but the embedded model's, and so every platform's.
ARG EXTRAS
COPY . /src
# pip compiles the bytecode, which a read-only root file system could not do later.
RUN usual="$(python3 -c 'import tomllib; \
project = tomllib.load(open("/src/pyproject.toml", "rb"))["project"]; \
print(*sorted(project["optional-dependencies"].keys() - {"local"}), sep=",")')" \
    && python3 -m venv /opt/sluice \
    && /opt/sluice/bin/pip install --no-cache-dir --compile \
        -c /src/requirements.lock "/src[${EXTRAS-$usual}]"

FROM system
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home sluice \
    && install --directory --owner sluice --group sluice --mode 700 /data
COPY --from=build /opt/sluice /opt/sluice
COPY deploy/healthcheck.py /opt/sluice/
# HOME too, so that a uid without an account keeps its caches on the volume.
ENV PATH=/opt/sluice/bin:/usr/local/bin:/usr/bin:/bin \
    LANG=C.UTF-8 \
    HOME=/data \
    SLUICE_HOME=/data \
    SLUICE_HTTP_HOST=0.0.0.0
USER 10001:10001
VOLUME /data
EXPOSE 8780
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s \
    CMD ["python", "/opt/sluice/healthcheck.py"]
# With -s, tini also reaps orphans when something else is PID 1.
ENTRYPOINT ["tini", "-s", "--", "sluice"]
CMD ["run"]
