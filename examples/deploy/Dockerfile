# From the repository's root: docker build -f examples/deploy/Dockerfile -t town .
FROM python:3.13-slim AS build
COPY . /src
RUN python -m venv /opt/town && /opt/town/bin/pip install --no-cache-dir "/src[postgres,redis]"

FROM python:3.13-slim
RUN useradd --uid 10001 --no-create-home town && install -d -o town -m 700 /var/lib/town
COPY --from=build /opt/town /opt/town
# On 0.0.0.0, the daemon starts only once it is given TOWN_ADMIN_TOKEN, and a certificate or
# TOWN_ALLOW_PLAIN_HTTP.
ENV PATH=/opt/town/bin:$PATH TOWN_HOME=/var/lib/town TOWN_HOST=0.0.0.0
USER 10001
VOLUME /var/lib/town
EXPOSE 8477
HEALTHCHECK --interval=10s --start-period=20s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8477/ready', timeout=5)"]
ENTRYPOINT ["town"]
CMD ["serve"]
