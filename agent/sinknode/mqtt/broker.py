"""A broker's address and credentials."""

import os
import ssl
from pathlib import Path
from typing import ClassVar, Literal
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec

from sinknode.credentials import find_credential
from sinknode.errors import InputError

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


class BrokerConfig(msgspec.Struct, frozen=True):
    """The config's [broker] table. It holds no secret, so it is safe to print."""

    TABLE: ClassVar[str] = "broker"
    SECRET_PREFIX: ClassVar[str] = ""
    """The prefix of its systemd credentials' names, also used in its password's environment variable."""

    url: str = "mqtt://localhost:1883"
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    client_id: str | None = None

    def __post_init__(self) -> None:
        # No message repeats the URL: a mistyped one may hold a password.
        try:
            is_valid = self._url.scheme in DEFAULT_PORTS and self.host.encode("idna") and self.port
        except ValueError:
            is_valid = False
        if not is_valid or self._url.path.strip("/") or self._url.query or self._url.fragment:
            raise InputError(f"{self.TABLE}.url must be a URL like mqtt://HOST:PORT or mqtts://HOST:PORT")
        if self._url.password is not None:
            raise InputError(
                "a password in the broker's URL would show in process lists; "
                f"put it in {self._password_variable} or in the file named by {self.TABLE}.password_file"
            )
        if not self.uses_tls and (self.ca_file or self.cert_file or self.key_file):
            raise InputError(f"{self.TABLE}.ca_file, cert_file and key_file need a mqtts:// URL")
        if self.key_file and not self.cert_file:
            raise InputError(f"{self.TABLE}.key_file needs {self.TABLE}.cert_file")

    @property
    def _url(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def _password_variable(self) -> str:
        return f"SINKNODE_{self.SECRET_PREFIX.upper()}PASSWORD"

    @property
    def host(self) -> str:
        return self._url.hostname or ""

    @property
    def port(self) -> int:
        return DEFAULT_PORTS[self._url.scheme] if self._url.port is None else self._url.port

    @property
    def uses_tls(self) -> bool:
        return self._url.scheme == "mqtts"

    @property
    def user(self) -> str | None:
        return self.username or unquote(self._url.username or "") or None

    @property
    def address(self) -> str:
        return f"{self._url.scheme}://{self._url.netloc.rpartition('@')[2]}"

    def read_password(self) -> str | None:
        path = self.password_file or self._find_credential("password")
        if path is None:
            return os.environ.get(self._password_variable)
        try:
            return path.read_text(encoding="utf-8").rstrip("\r\n")
        except OSError as error:
            raise InputError(f"cannot read the password file {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"the password file {path} is not UTF-8 text") from None

    def create_tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise InputError(f"cannot load {self.TABLE}.ca_file {self.ca_file}: {error.strerror}") from error
        if self.ca_file:
            # A private CA made as Mosquitto's manual says lacks extensions that RFC 5280 requires.
            # The chain, the validity period and the host name are still verified.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.cert_file:
            try:
                # The empty passphrase makes an encrypted key fail here instead of prompting.
                key_file = self.key_file or self._find_credential("key")
                context.load_cert_chain(self.cert_file, key_file, password="")
            except OSError as error:
                raise InputError(
                    f"cannot load {self.TABLE}.cert_file {self.cert_file} with its unencrypted key: "
                    f"{error.strerror}"
                ) from error
        return context

    def _find_credential(self, name: str) -> Path | None:
        return find_credential(self.SECRET_PREFIX + name)


class OutputBrokerConfig(BrokerConfig, frozen=True):
    """The config's [output_broker] table. It never gets the secrets of [broker]."""

    TABLE = "output_broker"
    SECRET_PREFIX = "output_"
