//! A private authority, and a certificate from it for 127.0.0.1.

use std::os::unix::fs::PermissionsExt;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

/// Each method gives the path of a PEM file.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn generate() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let names = CertificateParams::new(["127.0.0.1".into(), "localhost".into()]).unwrap();
        let certificate = names.signed_by(&key, &authority).unwrap();

        let files = Self(TempDir::new().unwrap());
        for (path, pem) in [
            (files.ca(), authority.pem()),
            (files.certificate(), certificate.pem()),
            (files.key(), key.serialize_pem()),
        ] {
            std::fs::write(&path, pem).unwrap();
            std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o600)).unwrap();
        }
        files
    }

    pub fn ca(&self) -> String {
        self.path("ca.pem")
    }

    pub fn certificate(&self) -> String {
        self.path("server.pem")
    }

    pub fn key(&self) -> String {
        self.path("server.key")
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }
}
