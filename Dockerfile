# docker build -t morphlight .
# docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/data" morphlight fit photo.jpg -o results
# Add `--gpus all` for CUDA: torch's wheel brings the libraries.
FROM python:3.11-slim

# On a GPU, Triton compiles its kernels' launchers with a C compiler. Debian keeps no old versions to pin.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*

# The two large packages come first, so that a change to the source doesn't download them again.
RUN pip install --no-cache-dir torch==2.12.1 easypytorch3d==0.7.9.post1

COPY . /src
RUN pip install --no-cache-dir "/src[pytorch3d]"

RUN useradd --uid 1000 morphlight && install -d -o morphlight /data
USER 1000
# Caches go where any user may write, since `--user` may name one that the image doesn't know.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba USER=morphlight
WORKDIR /data
ENTRYPOINT ["morphlight"]
CMD ["--help"]
