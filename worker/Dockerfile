# A Moot worker. Build it from the repository's root: docker build -f worker/Dockerfile .

# Any image of Debian 12 or newer. Node is there for the agent programs.
ARG BASE=node:24-bookworm-slim
FROM ${BASE}

# A base that has these already needs no network here. Only docker-compose.bwrap.yml uses bubblewrap.
ARG PACKAGES="bubblewrap ca-certificates git python3-venv"
RUN dpkg --status ${PACKAGES} >/dev/null 2>&1 || { \
        apt-get update \
        && apt-get install --yes --no-install-recommends ${PACKAGES} \
        && rm -r /var/lib/apt/lists; }

# npm packages, such as "@openai/codex @anthropic-ai/claude-code".
ARG AGENTS=""
RUN [ -z "${AGENTS}" ] || npm install --global --no-audit --no-fund ${AGENTS}

COPY . /usr/src/moot
RUN python3 -m venv /opt/moot \
    && /opt/moot/bin/pip install --no-cache-dir \
        --constraint /usr/src/moot/constraints.txt '/usr/src/moot[azure,bedrock,traces]' \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/moot moot \
    && install --directory --owner moot --group moot --mode 700 /var/lib/moot

ENV PATH=${PATH}:/opt/moot/bin MOOT_STATE_DIR=/var/lib/moot
USER moot
WORKDIR /var/lib/moot
VOLUME /var/lib/moot

# Healthy while the cluster lists this container's worker.
HEALTHCHECK --interval=15s --timeout=20s --start-period=30s \
    CMD moot workers --format json | grep --quiet "\"name\": \"$(hostname)-"
ENTRYPOINT ["moot"]
CMD ["worker"]
