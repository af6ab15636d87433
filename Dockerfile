FROM python:3.14-slim

# Triton builds its launchers with a C compiler, and compiled blocks for a CPU need a C++ one.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -r /var/lib/apt/lists

# PyPI's Linux build of torch brings its own CUDA libraries, so this one image serves CPU and GPU.
COPY requirements.lock /src/
RUN pip install --no-cache-dir -r /src/requirements.lock
COPY pyproject.toml README.md /src/
COPY dags /src/dags
COPY operators /src/operators
COPY plugins /src/plugins
COPY include/cefrflow /src/include/cefrflow
RUN pip install --no-cache-dir --no-deps /src && rm -r /src

# It runs as the host's user, who has no account in the image.
ENV HOME=/deployment USER=cefrflow HF_HOME=/deployment/.cache/huggingface
WORKDIR /deployment
CMD ["cefrflow", "--help"]
