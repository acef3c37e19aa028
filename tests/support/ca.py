"""A certificate authority for the tests' origins."""

import datetime
import ipaddress
import itertools
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

PEM = serialization.Encoding.PEM
DAY = datetime.timedelta(days=1)


def _name(text):
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _alternative_name(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    """`path` is its certificate, for --upstream-ca. With a parent, it is an intermediate."""

    def __init__(self, folder, name="Test origins", parent=None):
        folder.mkdir()
        self.folder, self.name, self.path = folder, name, folder / "ca.pem"
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._numbers = itertools.count()
        signing_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        critical = [x509.BasicConstraints(True, None), signing_only]
        self.path.write_bytes((parent or self)._sign(name, self._key, critical, []))
        self._chain = self.path.read_bytes() if parent else b""

    def _sign(self, subject, key, critical, others, expired=False):
        now = datetime.datetime.now(datetime.UTC)
        builder = x509.CertificateBuilder(
            issuer_name=_name(self.name),
            subject_name=_name(subject),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - 2 * DAY,
            not_valid_after=now - DAY if expired else now + 7 * DAY,
        )
        identifiers = [
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ]
        for extension in [*critical, *others, *identifiers]:
            builder = builder.add_extension(extension, extension in critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)

    def issue(self, *hosts, expired=False, subject="Test origin", key=None, usage=None):
        """Returns the paths of a new certificate and its key."""
        key = key or ec.generate_private_key(ec.SECP256R1())
        extensions = [x509.ExtendedKeyUsage([usage or ExtendedKeyUsageOID.SERVER_AUTH])]
        if hosts:
            extensions.append(x509.SubjectAlternativeName(map(_alternative_name, hosts)))
        base = self.folder / str(next(self._numbers))
        paths = base.with_suffix(".pem"), base.with_suffix(".key")
        paths[0].write_bytes(self._sign(subject, key, [], extensions, expired) + self._chain)
        paths[1].write_bytes(
            key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return paths

    def server_context(self, *hosts, alpn=("http/1.1",), **certificate):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_ciphers("DEFAULT:@SECLEVEL=0")  # an origin may be as weak as a test likes
        context.load_cert_chain(*self.issue(*hosts, **certificate))
        context.set_alpn_protocols(alpn)
        return context
