# traintender on Celery, PostgreSQL and S3. Start with `make .env`; docs/deployment.md has the rest.
# tests/production runs these commands, settings and health checks without containers. Write every port out in full.
name: traintender

x-settings: &settings
  TRAINTENDER_FLEET: /fleet/fleet.yaml
  AIRFLOW__TRAINTENDER__PUBLISH_QUEUE: publish
  AIRFLOW__TRAINTENDER__KEEP_HISTORY: ${KEEP_HISTORY:-30d}

  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__HOSTNAME_CALLABLE: socket.gethostname
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run `make .env`}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run `make .env`}
  AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run `make .env`}
  AIRFLOW__API__BASE_URL: ${PUBLIC_URL:-http://127.0.0.1:${UI_PORT:-8080}}
  AIRFLOW__API__INSTANCE_NAME: traintender
  AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST: >-
    [{"name": "traintender", "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle",
    "kwargs": {"path": "/opt/traintender/dags"}},
    {"name": "yours", "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle",
    "kwargs": {"path": "/fleet/dags"}}]

  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run `make .env`}@postgres:5432/airflow
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run `make .env`}@redis:6379/0
  # Redis hands a task to a second worker after this long, so it must exceed the six hours that publishing may take.
  AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT: "43200"
  # Each task is a fork of its worker, and finds these modules loaded.
  AIRFLOW__CELERY__EXTRA_CELERY_CONFIG: '{"imports": ["traintender_airflow.wiring", "airflow.providers.amazon.aws.hooks.s3"]}'

  # A task that died with its worker holds up its DAG for this long.
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: ${DEAD_TASK_SECONDS:-90}
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL: "5"
  AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL: "30"
  AIRFLOW__SCHEDULER__ENABLE_HEALTH_CHECK: "true"
  AIRFLOW__SCHEDULER__SCHEDULER_HEALTH_CHECK_SERVER_HOST: 127.0.0.1
  AIRFLOW__SCHEDULER__SCHEDULER_HEALTH_CHECK_SERVER_PORT: "8974"

  # On a volume, where the trimmer reaches what every container leaves.
  AIRFLOW__LOGGING__BASE_LOG_FOLDER: /logs
  AIRFLOW__LOGGING__DAG_PROCESSOR_CHILD_PROCESS_LOG_DIRECTORY: /logs/dag_processor
  # Task logs outlive their worker in the bundled S3, whichever S3 the fleet uses.
  AIRFLOW__LOGGING__REMOTE_LOGGING: "true"
  AIRFLOW__LOGGING__REMOTE_BASE_LOG_FOLDER: s3://task-logs
  AIRFLOW__LOGGING__REMOTE_LOG_CONN_ID: task_logs
  AIRFLOW__LOGGING__DELETE_LOCAL_LOGS: "true"
  AIRFLOW__LOGGING__COLORED_CONSOLE_LOG: "false"
  AIRFLOW_CONN_TASK_LOGS: >-
    {"conn_type": "aws", "login": "${S3_ACCESS_KEY:?run `make .env`}", "password": "${S3_SECRET_KEY:?run `make .env`}",
    "extra": {"endpoint_url": "http://s3:8333", "region_name": "us-east-1"}}

x-service: &service
  restart: unless-stopped
  logging: {driver: local}  # rotates, unlike the default

x-image: &image
  build:
    context: .
    args: {UID: "${RUN_AS_UID:-50000}", GID: "${RUN_AS_GID:-50000}"}
  init: true

x-airflow: &airflow
  <<: [*service, *image]
  environment: *settings
  group_add: ["${INPUTS_GID:-${RUN_AS_GID:-50000}}"]  # a secondary group, for inputs that only a team may read
  env_file:
    - deploy/bundled-s3.env
    - {path: fleet.env, required: false}
  volumes:
    - ${FLEET_DIR:-./fleet}:/fleet:ro
    # With rslave, a share that the host mounts or mounts again below this folder shows in running containers too.
    - ${INPUTS_DIR:-./fleet/inputs}:/inputs:ro,${INPUTS_PROPAGATION:-rslave}
    - ${OUTPUTS_DIR:-outputs}:/outputs
    - logs:/logs
  depends_on:
    init: {condition: service_completed_successfully}

x-check: &check
  interval: 30s
  timeout: 20s
  retries: 4
  start_period: 2m

x-worker: &worker
  <<: *airflow
  stop_grace_period: 2m  # a job that is cut short is done again
  healthcheck:
    <<: *check
    # As an argument, the broker's password would show in the host's process list.
    test: CELERY_BROKER_URL="$$AIRFLOW__CELERY__BROKER_URL" celery inspect ping --timeout 5 --destination "celery@$$HOSTNAME"

services:
  postgres:
    <<: *service
    image: postgres:18
    command: postgres -c listen_addresses=0.0.0.0 -c port=5432 -c max_connections=200
    environment:
      POSTGRES_USER: airflow
      POSTGRES_DB: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run `make .env`}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *check
      test: pg_isready --host 127.0.0.1 --port 5432 --username airflow

  redis:
    <<: *service
    image: redis:8
    command: redis-server --bind 0.0.0.0 --port 6379 --dir /data --appendonly yes --requirepass ${REDIS_PASSWORD:?run `make .env`}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run `make .env`}
    volumes: ["redis:/data"]
    healthcheck:
      <<: *check
      test: redis-cli -p 6379 ping | grep -q PONG

  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    # Only the S3 gateway asks for credentials, so the parts behind it stay on the container's own loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1
      -master.port=9333 -master.port.grpc=19333 -master.telemetry=false
      -master.volumeSizeLimitMB=256 -master.volumePreallocate=false
      -volume.port=9340 -volume.port.grpc=19340 -volume.max=10000 -volume.minFreeSpace=200MiB
      -filer.port=8888 -filer.port.grpc=18888
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.grpc=18333 -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run `make .env`}
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run `make .env`}
    ports: ["127.0.0.1:${S3_PORT:-8333}:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      <<: *check
      test: wget -q -O /dev/null http://127.0.0.1:8333/healthz

  init:
    <<: *image
    command: sh /opt/traintender/deploy/init.sh
    environment:
      <<: *settings
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run `make .env`}
    env_file: [deploy/bundled-s3.env]
    volumes: ["logs:/logs"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
      s3: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: airflow api-server --host 0.0.0.0 --port 8080 --proxy-headers
    ports: ["127.0.0.1:${UI_PORT:-8080}:8080"]
    healthcheck:
      <<: *check
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/version')"

  scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs
    depends_on:
      api-server: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:8974/health')"

  dag-processor:
    <<: *airflow
    command: airflow dag-processor
    healthcheck:
      <<: *check
      test: airflow jobs check --job-type DagProcessorJob --local --allow-multiple --limit 10

  triggerer:
    <<: *airflow
    command: airflow triggerer --skip-serve-logs
    healthcheck:
      <<: *check
      test: airflow jobs check --job-type TriggererJob --local --allow-multiple --limit 10

  worker:
    <<: *worker
    command: airflow celery worker --queues default --concurrency ${WORKER_SLOTS:-4}
    deploy:
      replicas: ${WORKERS:-2}

  # Uploads take up to hours. On workers of their own, they keep no report and no alert waiting.
  publisher:
    <<: *worker
    command: airflow celery worker --queues publish --concurrency 2

  # Without fleet.env, so that the only S3 it can delete from is the bundled one.
  trimmer:
    <<: *airflow
    command: sh /opt/traintender/deploy/trim.sh
    env_file: [deploy/bundled-s3.env]
    volumes: ["logs:/logs"]
    healthcheck:
      <<: *check
      test: find ~/trimmed -mmin -780 | grep -q .

volumes:
  postgres:
  redis:
  s3:
  outputs:
  logs:
