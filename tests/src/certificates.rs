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
        Self::write(authority.pem(), certificate.pem(), &key)
    }

    /// One certificate that is its own authority, as `openssl req -x509` makes it.
    pub fn self_signed(common_name: &str, other_names: &[&str], last_year: i32) -> Self {
        let other_names = Vec::from_iter(other_names.iter().map(ToString::to_string));
        let mut own = CertificateParams::new(other_names).unwrap();
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        own.distinguished_name.push(DnType::CommonName, common_name);
        own.not_after = rcgen::date_time_ymd(last_year, 12, 31);
        let key = KeyPair::generate().unwrap();
        let pem = own.self_signed(&key).unwrap().pem();
        Self::write(pem.clone(), pem, &key)
    }

    fn write(authority: String, certificate: String, key: &KeyPair) -> Self {
        let files = Self(TempDir::new().unwrap());
        for (path, pem) in [
            (files.ca(), authority),
            (files.certificate(), certificate),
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
