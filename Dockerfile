FROM python:3.15-slim
COPY . /src
RUN pip install --no-cache-dir --constraint /src/requirements.lock "/src[flights]" \
    && useradd --create-home stardt
USER stardt
WORKDIR /home/stardt
ENTRYPOINT ["stardt"]
