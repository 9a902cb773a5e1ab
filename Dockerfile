FROM python:3.11-slim-bookworm AS build

WORKDIR /source
COPY pyproject.toml requirements.txt ./
# torch's default Linux wheel needs 3 GB of CUDA libraries, which publishing never uses.
RUN pip install --no-cache-dir --constraint requirements.txt uv \
    && uv venv /opt/venv \
    && uv pip install --python /opt/venv --no-cache --compile-bytecode --torch-backend cpu \
        --constraint requirements.txt --requirements pyproject.toml --all-extras
COPY . .
RUN uv pip install --python /opt/venv --no-cache --compile-bytecode --no-deps .


FROM python:3.11-slim-bookworm

# The account must be able to read the trainings' files, so `make .env` passes on the ids of whoever runs it.
ARG UID=50000
ARG GID=50000
RUN test "$UID" != 0 \
    && groupadd --non-unique --gid "$GID" traintender \
    && useradd --non-unique --no-log-init --create-home --uid "$UID" --gid "$GID" traintender \
    && install --directory --owner "$UID" --group "$GID" /outputs /logs
COPY --from=build /opt/venv /opt/venv
COPY --chown=$UID:$GID dags /opt/traintender/dags
COPY --chown=$UID:$GID deploy /opt/traintender/deploy

ENV PATH=/opt/venv/bin:$PATH
USER traintender
# A fleet file without `output` writes below the working directory, which every container must therefore share.
WORKDIR /outputs
CMD ["traintender", "--help"]
