# docker build -t morphlight .
# docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/data" morphlight fit photo.jpg -o results
# Add `--gpus all` for CUDA: torch's wheel brings the libraries.
FROM python:3.11-slim

# The two large packages come first, so that a change to the source doesn't download them again.
RUN pip install --no-cache-dir torch==2.12.1 easypytorch3d==0.7.9.post1

COPY . /src
RUN pip install --no-cache-dir "/src[pytorch3d]"

# Caches go where any user may write.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba USER=morphlight
WORKDIR /data
ENTRYPOINT ["morphlight"]
CMD ["--help"]
