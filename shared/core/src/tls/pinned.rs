//! Trust in a server whose own certificate is in `ca`.
//!
//! `openssl req -x509` marks its certificate as an authority, which rustls refuses from a server.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};
use x509_cert::{Certificate, der::Decode, ext::pkix::SubjectAltName};

#[derive(Debug)]
pub struct Pinned {
    pub certificates: Vec<CertificateDer<'static>>,
    /// For every other certificate, and for the proof that the server holds the key.
    pub usual: Arc<WebPkiServerVerifier>,
}

fn verify_pinned(der: &CertificateDer, name: &ServerName, now: UnixTime) -> Result<(), Error> {
    let certificate = Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
    let fields = certificate.tbs_certificate;
    if now.as_secs() < fields.validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now.as_secs() > fields.validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired.into());
    }
    // As in OpenSSL, the common name counts only where there is no other.
    let wanted = format!("CN={}", name.to_str());
    let mut subject = fields.subject.0.iter().flat_map(|names| names.0.iter());
    if matches!(fields.get::<SubjectAltName>(), Ok(None))
        && subject.any(|name| name.to_string().eq_ignore_ascii_case(&wanted))
    {
        return Ok(());
    }
    verify_server_name(&der.try_into()?, name)
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.certificates.iter().any(|pinned| **pinned == **certificate) {
            return verify_pinned(certificate, name, now).map(|()| ServerCertVerified::assertion());
        }
        self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
