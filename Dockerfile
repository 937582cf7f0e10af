FROM python:3.11-slim
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && rm -r /source \
    && useradd --uid 1000 --create-home daybook \
    && install --directory --owner daybook --mode 700 /data
USER daybook
ENV DAYBOOK_DATA=/data DAYBOOK_HOST=0.0.0.0
VOLUME /data
EXPOSE 8000
CMD ["daybook", "web"]
