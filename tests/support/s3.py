"""A real S3 server on loopback: MinIO."""

import contextlib
import os
import shutil
import socket
import subprocess

from support import canary, machine, wait_until

KEY_ID = "AKIAAIRLOCKTESTS"
BUCKET = "things"
REGION = "us-east-1"


class Minio(contextlib.ExitStack):
    """
    Listens at `url`, and starts with BUCKET. KEY_ID and `secret` are its root's key, and `s3` is
    a botocore client that has it. With a `ca` it speaks TLS, as 127.0.0.1 and as the `hosts`.
    Under the `domains`, a host's first label is a bucket.
    """

    def __init__(self, folder, ca=None, hosts=(), domains=(), host="127.0.0.1"):
        super().__init__()
        self.secret, self.ca = canary(), ca
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"{'https' if ca else 'http'}://{host}:{self.port}"
        certs = folder / "certs"
        certs.mkdir(parents=True)
        if ca:
            issued = ca.issue("127.0.0.1", *hosts)
            for source, name in zip(issued, ("public.crt", "private.key"), strict=True):
                shutil.copy(source, certs / name)
        self._env = {
            "HOME": str(folder),
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_DOMAIN": ",".join(domains),
            "MINIO_ROOT_PASSWORD": self.secret,
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_UPDATE": "off",
        }
        self._argv = [machine.need("minio"), "server", "--quiet", "--certs-dir", certs]
        self._argv += ["--address", f"{host}:{self.port}", folder / "data"]
        self.s3 = self.client("s3")
        self.start()
        self.callback(self.stop)
        self.bucket(BUCKET)

    def start(self):
        """After stop(), it comes back on the same port with the same objects."""
        self._process = subprocess.Popen(self._argv, env=self._env)
        wait_until(lambda: self._process.poll() is not None or self._answers(), "MinIO")
        assert self._process.poll() is None

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _answers(self):
        from botocore.exceptions import BotoCoreError, ClientError

        with contextlib.suppress(BotoCoreError, ClientError):
            return self.s3.list_buckets()

    def client(self, service):
        import botocore.config
        import botocore.session

        session = botocore.session.Session()
        for name in ("config_file", "credentials_file"):
            session.set_config_variable(name, os.devnull)
        return session.create_client(
            service,
            REGION,
            endpoint_url=self.url,
            verify=self.ca and str(self.ca.path),
            aws_access_key_id=KEY_ID,
            aws_secret_access_key=self.secret,
            config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def bucket(self, name=None):
        """Makes one, and returns its name."""
        name = name or f"b{os.urandom(6).hex()}"
        self.s3.create_bucket(Bucket=name)
        return name

    def keys(self, bucket=BUCKET):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def read(self, key, bucket=BUCKET):
        return self.s3.get_object(Bucket=bucket, Key=key)["Body"].read()
