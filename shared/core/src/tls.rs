//! Whom TLS connections trust.

use std::sync::LazyLock;

use anyhow::{Context, ensure};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};

/// Trusts the certificates in `ca` (PEM) alone, or else the system's.
pub fn client_config(ca: Option<&[u8]>) -> anyhow::Result<ClientConfig> {
    static SYSTEM: LazyLock<Vec<CertificateDer<'static>>> =
        LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

    let mut roots = RootCertStore::empty();
    match ca {
        Some(pem) => {
            for certificate in CertificateDer::pem_slice_iter(pem) {
                roots.add(certificate.context("`ca` is not PEM")?)?;
            }
            ensure!(!roots.is_empty(), "`ca` holds no certificate; give it a PEM file");
        }
        None => drop(roots.add_parsable_certificates(SYSTEM.iter().cloned())),
    }
    // Named, because a program that embeds hookonce may link a second provider.
    Ok(ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}
