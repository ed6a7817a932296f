# Any image with Python 3.11 or newer, pip, venv and CA certificates. Pin it by digest for a repeatable build.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim

FROM ${BASE_IMAGE} AS build
ARG PIP_INDEX_URL
COPY requirements.txt /tmp/
RUN python3 -m venv --without-pip /opt/healer \
 && python3 -m pip --python /opt/healer/bin/python install \
        --require-hashes --only-binary :all: --no-compile --no-cache-dir --requirement /tmp/requirements.txt

# healer is copied into place, because building a wheel would download a build backend that no hash covers.
# Nothing can be compiled later, on a read-only root; and hash-based bytecode outlasts a change of file times.
COPY healer /tmp/healer
RUN site="$(/opt/healer/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')" \
 && cp -r /tmp/healer "$site/" \
 && printf '#!/opt/healer/bin/python\nfrom healer.cli.app import main\n\nraise SystemExit(main())\n' \
        > /opt/healer/bin/healer \
 && chmod +x /opt/healer/bin/healer \
 && /opt/healer/bin/python -m compileall -q -f -j 0 --invalidation-mode unchecked-hash "$site" \
 && chmod -R a+rX /opt/healer

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="healer" \
      org.opencontainers.image.description="Finds and repairs what is stuck in Karpenter clusters on AWS and Azure"
# Python's official images ship the standard library without its bytecode.
RUN python3 -c 'import compileall, re, sysconfig; compileall.compile_dir(sysconfig.get_path("stdlib"), quiet=2, rx=re.compile("/(site-packages|idlelib|lib2to3|tkinter|test)/"))'
COPY --from=build /opt/healer /opt/healer
ENV PATH=/opt/healer/bin:$PATH \
    HOME=/tmp \
    PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["healer"]
CMD ["--help"]
