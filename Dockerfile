FROM python:3.11-slim AS build
WORKDIR /source
RUN python -m venv /opt/veilstat
COPY requirements.txt requirements-dev.txt ./
RUN /opt/veilstat/bin/pip install --no-cache-dir --requirement requirements.txt
COPY . .
# As constraints, the development pins install nothing: they fix the PostgreSQL driver's version.
RUN /opt/veilstat/bin/pip install --no-cache-dir --constraint requirements-dev.txt ".[postgres,spark]"

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home veilstat && install -d -o veilstat -m 700 /data /backups
COPY --from=build /opt/veilstat /opt/veilstat
ENV PATH=/opt/veilstat/bin:$PATH VEILSTAT_DATA_DIR=/data PYTHONUNBUFFERED=1
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=6s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["veilstat"]
CMD ["serve", "--host", "0.0.0.0"]
