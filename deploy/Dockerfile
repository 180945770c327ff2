# Build from the checkout's root: docker build -f deploy/Dockerfile -t dicomnode .
FROM python:3.13-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY dicomnode dicomnode
COPY sr_templates sr_templates
RUN python -m venv /opt/dicomnode \
    && /opt/dicomnode/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim-bookworm
RUN useradd --uid 10001 --no-create-home dicomnode \
    && install -d -m 700 -o dicomnode /var/lib/dicomnode /var/cache/dicomnode
COPY --from=build /opt/dicomnode /opt/dicomnode
ENV PATH=/opt/dicomnode/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/var/cache/dicomnode/numba \
    DICOMNODE_DATA=/var/lib/dicomnode \
    DICOMNODE_HOST=0.0.0.0 \
    DICOMNODE_CONSOLE_HOST=0.0.0.0 \
    DICOMNODE_CONSOLE_PORT=8080
USER 10001
VOLUME /var/lib/dicomnode /var/cache/dicomnode
EXPOSE 11112 8080
HEALTHCHECK --start-period=60s --timeout=15s CMD ["python", "-c", \
    "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/health/ready')"]
ENTRYPOINT ["dicomnode"]
CMD ["serve"]
