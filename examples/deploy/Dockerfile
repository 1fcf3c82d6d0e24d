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
# The check follows TOWN_PORT and TOWN_TLS_CERT, so set those as variables. It has no client certificate.
HEALTHCHECK --interval=10s --start-period=20s \
    CMD python -c "import ssl, sys, urllib.request as r; \
r.build_opener(r.ProxyHandler({}), r.HTTPSHandler(context=ssl._create_unverified_context())) \
.open(sys.argv[1], timeout=5)" "http${TOWN_TLS_CERT:+s}://127.0.0.1:${TOWN_PORT:-8477}/ready"
ENTRYPOINT ["town"]
CMD ["serve"]
