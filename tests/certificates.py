"""Certificates for loopback, made with the openssl command."""

import subprocess
from pathlib import Path

from dicomnode.network.tls import Tls
from tests.peers import tool


class Authority:
    """A new certificate authority, whose files are in `folder`."""

    def __init__(self, folder, name="authority"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.certificate, self._key = self._make(name, "-addext", "keyUsage=keyCertSign,cRLSign")

    def issue(self, name, names="IP:127.0.0.1,DNS:localhost", trusting=None):
        """Return the `certificate`, `key` and `ca` of a party that is both client and server."""
        files = self._make(
            name,
            *("-CA", self.certificate, "-CAkey", self._key),
            *("-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"),
        )
        return Tls(*files, (trusting or self).certificate)

    def _make(self, name, *options):
        certificate, key = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        command = [tool("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
        command += ["-subj", f"/CN={name}", "-out", certificate, "-keyout", key, *options]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key


def tls_table(tls):
    """Return the node's `[tls]` table."""
    return f'[tls]\ncertificate = "{tls.certificate}"\nkey = "{tls.key}"\nca = "{tls.ca}"\n'


def dcmtk_options(tls):
    """Return the options with which a DCMTK program speaks TLS."""
    return ["+tls", str(tls.key), str(tls.certificate), "+cf", str(tls.ca)]


def orthanc_settings(tls):
    """Return the settings with which Orthanc's DICOM port takes only TLS clients."""
    return {
        "DicomTlsEnabled": True,
        "DicomTlsCertificate": str(tls.certificate),
        "DicomTlsPrivateKey": str(tls.key),
        "DicomTlsTrustedCertificates": str(tls.ca),
        "DicomTlsRemoteCertificateRequired": True,
    }
