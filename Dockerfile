# Any Debian image with Python 3.14 will do as the base.
ARG BASE=docker.io/library/python:3.14-slim

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY gradingd gradingd
COPY hwsim hwsim
RUN python3.14 -m venv /opt/gradingd \
    && /opt/gradingd/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM ${BASE}
COPY --from=build /opt/gradingd /opt/gradingd
RUN useradd --uid 10001 --user-group --home-dir /var/lib/gradingd --shell /usr/sbin/nologin gradingd \
    && install --directory --owner gradingd --group gradingd --mode 750 /run/gradingd /var/lib/gradingd
# Kernels are compiled for the processor that runs them, so they are cached in the volume.
ENV PATH=/opt/gradingd/bin:$PATH \
    GRADINGD_RUNTIME_DIR=/run/gradingd \
    GRADINGD_STATE_DIR=/var/lib/gradingd \
    NUMBA_CACHE_DIR=/var/lib/gradingd/cache
USER 10001:10001
VOLUME /var/lib/gradingd
HEALTHCHECK --interval=10s --timeout=10s --start-period=300s CMD ["gradingd", "status"]
ENTRYPOINT ["gradingd"]
CMD ["run"]
