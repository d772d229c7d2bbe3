FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM node:22-bookworm-slim
# tini collects the orphans of servers that die.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git python3 python3-venv tini \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir uv \
    && ln -s /opt/uv/bin/uv /opt/uv/bin/uvx /usr/local/bin/ \
    && install -d -o node -g node -m 700 /data
COPY --from=build /source/target/release/mcp-router /usr/local/bin/
ENV MCP_DATA_DIR=/data XDG_CACHE_HOME=/data/downloads
USER node
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK CMD ["mcp-router", "status"]
ENTRYPOINT ["tini", "--", "mcp-router"]
CMD ["daemon", "--http", "0.0.0.0:8000"]
