# See docs/installation.md. Docker needs --file Containerfile.
ARG BASE_IMAGE=python:3.14-slim

FROM ${BASE_IMAGE} AS build
COPY . /src
RUN python3.14 -m venv /opt/sinknode && /opt/sinknode/bin/pip install --no-cache-dir "/src[notify]"

FROM ${BASE_IMAGE}
COPY --from=build /opt/sinknode /opt/sinknode
RUN useradd --system --uid 10883 --no-create-home sinknode \
    && install --directory --owner sinknode --mode 700 /var/lib/sinknode
ENV PATH=/opt/sinknode/bin:$PATH STATE_DIRECTORY=/var/lib/sinknode ORT_DISABLE_TELEMETRY=1
USER 10883
VOLUME /var/lib/sinknode
EXPOSE 9883
ENTRYPOINT ["sinknode"]
CMD ["run", "--config", "/etc/sinknode/sinknode.toml"]
