# cefrflow on Celery, PostgreSQL, Redis and S3. docs/deployment.md has the steps, and the settings in .env.
#   make compose-env
#   docker compose up -d --build    on the CPU, or with COMPOSE_PROFILES=gpu in .env on this machine's GPUs

x-store-settings: &store-settings
  AWS_ENDPOINT_URL: http://${CEFRFLOW_MAIN:-s3}:${CEFRFLOW_S3_PORT:-8333}
  AWS_ACCESS_KEY_ID: cefrflow
  AWS_SECRET_ACCESS_KEY: &s3-secret ${S3_SECRET:?run make compose-env}
  AWS_REGION: us-east-1
  AWS_ALLOW_HTTP: "true"
  AWS_EC2_METADATA_DISABLED: "true"
  CEFRFLOW_CONFIG: /deployment/cefrflow.yaml
  HF_TOKEN:

# Tasks report to the API server, so a worker gets neither the database's password nor Airflow's keys.
x-worker-settings: &worker-settings
  <<: *store-settings
  AIRFLOW_HOME: /tmp/airflow
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://${CEFRFLOW_MAIN:-api-server}:${CEFRFLOW_PORT:-8080}/execution/
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CELERY__BROKER_URL: &redis redis://:${REDIS_PASSWORD:?run make compose-env}@${CEFRFLOW_MAIN:-redis}:${CEFRFLOW_REDIS_PORT:-6379}/0
  AIRFLOW__CELERY__RESULT_BACKEND: *redis
  AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST: '[{"name": "cefrflow", "classpath": "cefrflow.plugins.bundle.CefrflowBundle", "kwargs": {}}]'
  AIRFLOW__LOGGING__BASE_LOG_FOLDER: /deployment/logs
  AIRFLOW__LOGGING__LOGGING_CONFIG_CLASS: cefrflow.plugins.task_logs.LOGGING_CONFIG
  AIRFLOW__LOGGING__REMOTE_BASE_LOG_FOLDER: s3://cefrflow/logs
  AIRFLOW__CEFRFLOW__GPU_POOL: gpu
  AIRFLOW__CEFRFLOW__GPU_QUEUE: gpu

x-server-settings: &server-settings
  <<: *worker-settings
  AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run make compose-env}
  AIRFLOW__API__SECRET_KEY: ${SESSION_SECRET:?run make compose-env}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run make compose-env}
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run make compose-env}@postgres:5432/airflow

x-cefrflow: &cefrflow
  build: .
  user: "${CEFRFLOW_UID:-1000}"
  init: true
  # The inbox, model folders, datasets, logs and model cache of one machine. No other machine needs them.
  volumes:
    - {type: bind, source: ./deployment, target: /deployment, bind: {create_host_path: false}}
    # deployment/cefrflow.yaml links to it. Docker Desktop cannot mount a file inside a mounted folder.
    - {type: bind, source: ./include/cefrflow.yaml, target: /include/cefrflow.yaml, read_only: true}

# Some checks start Airflow, which takes seconds of CPU.
x-health: &health {interval: 1m, timeout: 50s, retries: 3, start_period: 3m}

x-server: &server
  <<: *cefrflow
  environment: *server-settings
  restart: unless-stopped
  depends_on:
    init: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *cefrflow
  environment: *worker-settings
  restart: unless-stopped
  stop_grace_period: 75s
  depends_on:
    api-server: {condition: service_healthy}
  healthcheck:
    <<: *health
    test:
      - CMD-SHELL
      - celery --app airflow.providers.celery.executors.celery_executor.app inspect ping --timeout 20 --destination "celery@$$HOSTNAME"

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make compose-env}
    volumes: [postgres:/var/lib/postgresql]
    restart: unless-stopped
    healthcheck:
      <<: *health
      # Over TCP, since the image's first start runs a temporary server on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]

  redis:
    image: redis:8.8
    command:
      - redis-server
      - --bind
      - 0.0.0.0
      - --port
      - ${CEFRFLOW_REDIS_PORT:-6379}
      - --requirepass
      - &redis-password ${REDIS_PASSWORD:?run make compose-env}
      - --appendonly
      - "yes"
    environment: {REDISCLI_AUTH: *redis-password}
    ports: ["${CEFRFLOW_BIND:-127.0.0.1}:${CEFRFLOW_REDIS_PORT:-6379}:${CEFRFLOW_REDIS_PORT:-6379}"]
    volumes: [redis:/data]
    restart: unless-stopped
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, -e, -p, "${CEFRFLOW_REDIS_PORT:-6379}", ping]

  s3:
    # Not older: 4.16 lets two conditional writes of one name both succeed, which would lose a commit to the store.
    image: chrislusf/seaweedfs:4.18
    entrypoint: [weed]
    command:
      - server
      - -dir=/data
      # Its inner services ask for no password, so only S3 is open to other containers.
      - -ip=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=${CEFRFLOW_S3_PORT:-8333}
      - -s3.port.iceberg=0
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=100000
    environment: {AWS_ACCESS_KEY_ID: cefrflow, AWS_SECRET_ACCESS_KEY: *s3-secret}
    ports: ["${CEFRFLOW_BIND:-127.0.0.1}:${CEFRFLOW_S3_PORT:-8333}:${CEFRFLOW_S3_PORT:-8333}"]
    volumes: [s3:/data]
    restart: unless-stopped
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:${CEFRFLOW_S3_PORT:-8333}/healthz"]

  # Runs at each start, and leaves what exists alone, apart from the pool's size.
  init:
    <<: *cefrflow
    command:
      - sh
      - -ec
      - |
        airflow db migrate
        airflow pools set gpu ${CEFRFLOW_GPU_SLOTS:-${CEFRFLOW_GPUS:-1}} "One slot for each GPU"
        airflow users create --username admin --password "$$ADMIN_PASSWORD" --role Admin \
          --firstname Admin --lastname Admin --email admin@localhost
        echo "$$ROLES" | airflow roles import /dev/stdin
        python -c "import s3fs; s3fs.S3FileSystem().makedirs('cefrflow', exist_ok=True)"
    environment:
      <<: *server-settings
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run make compose-env}
      # A teacher's. It reads reports and grades texts. It starts no run, and sees no connection, variable or log.
      ROLES: >-
        [{"name": "Reviewer", "resource": "DAGs", "action": "can_read,can_edit,menu_access"},
        {"name": "Reviewer", "resource": "DAG Runs", "action": "can_read"},
        {"name": "Reviewer", "resource": "Task Instances", "action": "can_read"},
        {"name": "Reviewer", "resource": "HITL Detail", "action": "can_read"},
        {"name": "Reviewer", "resource": "Plugins", "action": "can_read"},
        {"name": "Reviewer", "resource": "Website", "action": "can_read"},
        {"name": "Reviewer", "resource": "My Profile", "action": "can_read,can_edit"},
        {"name": "Reviewer", "resource": "My Password", "action": "can_read,can_edit"}]
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  api-server:
    <<: *server
    command: [airflow, api-server, --host, 0.0.0.0, --port, "${CEFRFLOW_PORT:-8080}"]
    ports: ["${CEFRFLOW_BIND:-127.0.0.1}:${CEFRFLOW_PORT:-8080}:${CEFRFLOW_PORT:-8080}"]
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen('http://127.0.0.1:${CEFRFLOW_PORT:-8080}/api/v2/monitor/health')

  scheduler:
    <<: *server
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  dag-processor:
    <<: *server
    command: [airflow, dag-processor]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  # No task is deferred, but with no triggerer Airflow's home page has a red badge.
  triggerer:
    <<: *server
    command: [airflow, triggerer, --skip-serve-logs]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, TriggererJob, --local]

  # Every step but the model's. It runs on the machine that has the inbox.
  worker:
    <<: *worker
    command: [airflow, celery, worker, --queues, default, --concurrency, "4", --skip-serve-logs]

  # .env chooses this profile. The gpu profile replaces it, so that no shard goes to a CPU beside idle GPUs.
  cpu-worker:
    <<: *worker
    profiles: [cpu]
    command: [airflow, celery, worker, --queues, gpu, --concurrency, "1", --skip-serve-logs]

  # A slot for each device. A shard takes the device that is free.
  gpu-worker:
    <<: *worker
    profiles: [gpu]
    environment:
      <<: *worker-settings
      CEFRFLOW_DEVICE: cuda
    command: [airflow, celery, worker, --queues, gpu, --concurrency, "${CEFRFLOW_GPUS:-1}", --skip-serve-logs]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: "${CEFRFLOW_GPUS:-1}", capabilities: [gpu]}]

  # docker compose run --rm cli status
  cli:
    <<: *cefrflow
    profiles: [cli]
    entrypoint: [cefrflow]
    environment: *store-settings
    depends_on:
      init: {condition: service_completed_successfully}

volumes:
  postgres:
  redis:
  s3:
